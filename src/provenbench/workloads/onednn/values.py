"""Random operands that every data type holds exactly."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]


def uniform(rng: Generator, shape: tuple[int, ...], limit: float, precision: str) -> Array:
    """As float32. For BF16, with no bits that the conversion would round."""
    values = rng.random(shape, np.float32)
    values *= 2 * limit
    values -= limit
    if precision == "bf16":
        values.view(np.uint32)[...] &= 0xFFFF0000
    return values


def narrow_weights(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Without VNNI, two products are summed in 16 bits, which full-range weights would saturate."""
    return rng.integers(-64, 64, shape, np.int8)
