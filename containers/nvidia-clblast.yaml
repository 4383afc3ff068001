# A system like that of `nvidia`, with Debian's CLBlast 1.6.3, where conda-forge has only 1.5.2.
release: trixie
debian:
  - ocl-icd-libopencl1
  - libclblast1
conda:
  - pyopencl
