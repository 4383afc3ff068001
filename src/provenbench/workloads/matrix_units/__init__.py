"""NVIDIA's matrix units from OpenCL, for `gemm` and `probes`."""
