# MPICH 4, with GCC 15 behind mpicc, mpicxx and mpifort. Across nodes it needs only Slurm's PMI-2.
extends: gcc-15
conda:
  - mpich=4
