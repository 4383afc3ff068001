"""A float64 product that can judge a BLAS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Wrong


def checked_product(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """numpy's BLAS is one of the rivals, so it must not be its own judge. A random projection,
    summed by einsum without it, checks the whole product in O(n²)."""
    product, (k, n) = a @ b, b.shape[-2:]
    v = np.random.default_rng().standard_normal(n)
    projected = np.einsum("...ik,...k->...i", a, np.einsum("...kj,j->...k", b, v))
    # A sum of k terms can be k times one of them, as on the diagonal of A·Aᵀ.
    size = max(1.0, float(np.abs(projected).max()) / (n * k) ** 0.5)
    allowed = 2.0**-46 * (n + k) ** 0.5 * (n * k) ** 0.5 * size
    if not np.abs(np.einsum("...ij,j->...i", product, v) - projected).max() <= allowed:
        raise Wrong("numpy's float64 product is itself wrong here, so nothing can be checked")
    return np.asarray(product)
