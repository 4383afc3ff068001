# AMD's own OpenCL driver, from ROCm 5.7. The kernel's amdgpu driver is the host's.
release: trixie
debian:
  - rocm-opencl-icd
  - libclblast1
conda:
  - pyopencl
