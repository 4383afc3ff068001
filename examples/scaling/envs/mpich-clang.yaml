# MPICH with Clang behind mpicc. The shipped environment `mpich` has GCC there.
extends: clang
conda:
  - mpich=4
env:
  MPICH_CC: clang
