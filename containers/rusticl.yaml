# Mesa 22.3's OpenCL driver on the CPU. It has no FP64, and its clock always says 1 ns.
debian:
  - mesa-opencl-icd
conda:
  - pyopencl
  - clblast
env:
  RUSTICL_ENABLE: llvmpipe
