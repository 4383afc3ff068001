# Mesa 25's OpenCL driver, Rusticl, for Intel's graphics, also those too new for `intel-gpu`.
# FP64 stays off, since many of these GPUs lack it and Mesa would emulate it.
release: trixie
debian:
  - mesa-opencl-icd
  - libclblast1
conda:
  - pyopencl
env:
  OCL_ICD_VENDORS: /etc/OpenCL/vendors/rusticl.icd
  RUSTICL_ENABLE: iris
