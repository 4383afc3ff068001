"""FP32 operands across the type's whole range, on which products of narrower parts can fail.

Plain multiply-adds get all of them right, also where they flush subnormals to zero.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from provenbench.worker.gate.accuracy import FEW_ELEMENTS
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.libraries.arrays import Array

ORDINARY = 2.0**16
"""The size of value up to which the reference checks its own product."""


def trials(rng: Generator, shape: Shape) -> Iterator[tuple[str, dict[str, Array]]]:
    """Yield what each trial holds, and its A and B."""
    a, b = (_near_one(rng, rows, shape.k) for rows in (shape.m, shape.n))
    column = np.arange(shape.k)

    def scaled(of_a: Array | float, of_b: Array | float) -> dict[str, Array]:
        return {"a": a * np.asarray(of_a, np.float32), "b": b * np.asarray(of_b, np.float32)}

    # Each operand's large values meet zeros in the other, so its small ones make the whole answer.
    of_a, of_b = np.resize([1, 2.0**40, 0], shape.k), np.resize([1, 0, 2.0**40], shape.k)
    yield "a wide range within each row", scaled(of_a, of_b)
    exponents = 20 - column * 17 % 41
    yield "columns scaled up in A and down in B", scaled(2.0**exponents, 2.0**-exponents)

    extremes = scaled(2.0**127, 2.0**-126)
    extremes["a"][0, 0] = np.finfo(np.float32).max
    yield "A near overflow and B near underflow", extremes
    extremes = scaled(2.0**-126, 2.0**127)
    extremes["b"][-1, -1] = np.finfo(np.float32).min
    yield "A near underflow and B near overflow", extremes

    # A few sums may have cancelled by chance. The gate then takes their scale from ordinary draws.
    if shape.m * shape.n >= FEW_ELEMENTS:
        yield "sums near overflow", scaled(2.0**64, 2.0 ** (61 - shape.k.bit_length()))
        yield "sums near underflow", scaled(2.0**-56, 2.0**-56)

    a[-1, -1] = np.nan
    a[0, 0], b[-1, shape.k // 2] = np.inf, -np.inf
    if shape.n > 2:
        b[0, 0] = 0  # times infinity
    yield "infinities and NaN", {"a": a, "b": b}


def _near_one(rng: Generator, rows: int, k: int) -> Array:
    """Draw sizes from 1 to 2, with random signs."""
    bits = rng.integers(2**32, size=(rows, k), dtype=np.uint32)
    bits &= 0x807FFFFF
    bits |= 0x3F800000
    return bits.view(np.float32)
