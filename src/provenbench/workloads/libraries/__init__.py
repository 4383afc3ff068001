"""Bindings of the BLAS libraries, which `gemm`, `blas` and `mlp` share."""

CLBLAST_CODES = {"fp16": 16, "fp32": 32, "fp64": 64, "complex64": 3232, "complex128": 6464}
