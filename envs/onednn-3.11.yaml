# An earlier oneDNN, to compare with `onednn-3`.
conda:
  - onednn 3.11.* omp*
