"""Random operands that each of oneDNN's data types holds exactly."""

import numpy as np
from numpy.random import Generator

from provenbench.workloads.libraries import arrays
from provenbench.workloads.libraries.arrays import Array


def uniform(rng: Generator, shape: tuple[int, ...], limit: float, precision: str) -> Array:
    """Draw float32 values. For BF16, clear the bits that the conversion would round."""
    values = arrays.uniform(rng, shape, limit, np.float32)
    if precision == "bf16":
        values.view(np.uint32)[...] &= 0xFFFF0000
    return values


def narrow_weights(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Draw within ±64. Without VNNI, pairs of products are summed in 16 bits and could saturate."""
    return rng.integers(-64, 64, shape, np.int8)
