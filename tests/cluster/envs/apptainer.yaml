# The program itself, for the tests.
conda:
  - apptainer
