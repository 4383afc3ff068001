"""Random operands, and the reference product of two matrices."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Wrong

Array = NDArray[Any]


def uniform(rng: Generator, shape: int | tuple[int, ...], limit: float, dtype: Any) -> Array:
    """Draw values from −limit to limit. With a mean of zero, no large sum can hide an error."""
    values: Array = rng.random(shape, dtype)
    values *= 2 * limit
    values -= limit
    return values


def checked_product(a: Array, b: Array) -> Array:
    """Return `a @ b` in float64, checked by a random projection in O(n²).

    numpy's BLAS is itself measured, so the check uses einsum, which does not call it.
    """
    product, (k, n) = a @ b, b.shape[-2:]
    direction = np.random.default_rng().standard_normal(n)
    projected = np.einsum("...ik,...k->...i", a, np.einsum("...kj,j->...k", b, direction))
    # A sum of k terms can be k times as large as a single term, as on the diagonal of A·Aᵀ.
    scale = max(1.0, float(np.abs(projected).max()) / (n * k) ** 0.5)
    allowed = 2.0**-46 * (n + k) ** 0.5 * (n * k) ** 0.5 * scale
    if not np.abs(np.einsum("...ij,j->...i", product, direction) - projected).max() <= allowed:
        raise Wrong("numpy's float64 product is itself wrong here, so nothing can be checked")
    return np.asarray(product)


def as_bf16(values: Array) -> Array:
    """Cut values to BF16. numpy has no such type, so the result holds their bits as integers."""
    return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
