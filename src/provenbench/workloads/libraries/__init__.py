"""Bindings of the BLAS libraries, which `gemm`, `blas` and `mlp` share."""

CBLAS_CODES = {"row": 101, "column": 102, "N": 111, "T": 112, "upper": 121, "lower": 122}
CBLAS_CODES |= {"left": 141, "right": 142}
CLBLAST_CODES = {"fp16": 16, "fp32": 32, "fp64": 64, "complex64": 3232, "complex128": 6464}
