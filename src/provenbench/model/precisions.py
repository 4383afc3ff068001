"""The floating-point formats by which an error bound is named."""

PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "bf16")
"""From the most precise to the least."""
ROUNDOFF = {"fp64": 2**-53, "fp32": 2**-24, "tf32": 2**-11, "fp16": 2**-11, "bf16": 2**-8}
TYPE_NAMES = {"fp64": "float64", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
"""The names in numpy, PyTorch and JAX. TF32 is no type of an array."""
SEEN_PRECISION = "precision_seen"
"""The key in a row's `details` for the most precise format whose error bound the row met."""


def coarsest(*precisions: str) -> str:
    return max(precisions, key=PRECISIONS.index)


def finest(*precisions: str) -> str:
    return min(precisions, key=PRECISIONS.index)


def is_half_precision(precision: str | None) -> bool:
    """Tell whether a format has at most FP16's bits. Sums in such a format are kept in FP32."""
    return precision in ("tf32", "fp16", "bf16")
