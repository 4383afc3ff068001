# PyTorch for the CPU, with what `torch.compile` and `load_inline` need to build C++.
conda:
  - pytorch-cpu
  - gxx
  - ninja
  - setuptools
