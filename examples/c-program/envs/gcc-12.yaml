conda:
  - gcc=12
