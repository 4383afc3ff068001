# Intel's compute runtime 22.43, for its graphics from Broadwell to Arc's A series.
# For later ones, see `intel-rusticl`.
debian:
  - intel-opencl-icd
conda:
  - pyopencl
  - clblast
