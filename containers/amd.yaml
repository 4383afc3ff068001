# Mesa 25's OpenCL driver, Rusticl, for Radeon cards. The kernel's amdgpu driver is the host's.
release: trixie
debian:
  - mesa-opencl-icd
conda:
  - pyopencl
  - clblast
env:
  # The package also has Clover, Mesa's older driver, which would list each card again.
  OCL_ICD_VENDORS: /etc/OpenCL/vendors/rusticl.icd
  RUSTICL_ENABLE: radeonsi
  RUSTICL_FEATURES: fp64
