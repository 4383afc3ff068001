# Intel's OpenCL runtime for x86 CPUs. It is proprietary: using it accepts Intel's licence.
conda:
  - intel-opencl-rt
  - pyopencl
  - clblast
