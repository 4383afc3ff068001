# darktable 4.2 with Debian's PoCL 3.1.
debian:
  - darktable
  - ocl-icd-libopencl1
  - pocl-opencl-icd
conda:
  - pyopencl
  - clblast
