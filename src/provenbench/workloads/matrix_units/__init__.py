"""Reaches NVIDIA's tensor cores from OpenCL, for `gemm` and `probes`."""
