# Intel's compute runtime, for its graphics from Broadwell to Arc.
debian:
  - intel-opencl-icd
conda:
  - pyopencl
  - clblast
