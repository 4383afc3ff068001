# oneDNN with OpenMP threads.
conda:
  - onednn 3.13.* omp*
