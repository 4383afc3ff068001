# darktable 4.2 with Debian's PoCL 3.1.
debian:
  - darktable
  - pocl-opencl-icd
conda:
  - pyopencl
  - clblast
