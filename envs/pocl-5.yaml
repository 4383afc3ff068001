# The Portable Computing Language's CPU driver, which compiles kernels with LLVM 15.
conda:
  - pocl-cpu=5
  - pyopencl
  - clblast
