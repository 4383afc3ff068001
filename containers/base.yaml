# What every pinned environment extends: the worker's needs, and enough of a system to stand
# alone as an image.
conda:
  - python=3.12
  - numpy
  - threadpoolctl
  - sysroot_linux-64=2.34  # glibc
  - bash
  - coreutils
