conda:
  - gcc=15
