"""Code that several workloads share, mostly bindings of libraries. It is in each of their keys."""

CLBLAST_CODES = {"fp16": 16, "fp32": 32, "fp64": 64, "complex64": 3232, "complex128": 6464}
