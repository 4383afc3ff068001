# Mesa 25's OpenCL driver for Radeon cards. The kernel's amdgpu driver is the host's.
release: trixie
debian:
  - mesa-opencl-icd
conda:
  - pyopencl
  - clblast
env:
  RUSTICL_ENABLE: radeonsi
