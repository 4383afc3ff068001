# The Portable Computing Language's CPU driver, which compiles kernels with LLVM 19.
conda:
  - pocl-cpu=7
  - pyopencl
  - clblast
