# The driver of `amd` with Debian's CLBlast 1.6.3, where conda-forge has only 1.5.2.
release: trixie
debian:
  - mesa-opencl-icd
  - libclblast1
conda:
  - pyopencl
env:
  # The package also has Clover, Mesa's older driver, which would list each card again.
  OCL_ICD_VENDORS: /etc/OpenCL/vendors/rusticl.icd
  RUSTICL_ENABLE: radeonsi
  RUSTICL_FEATURES: fp64
