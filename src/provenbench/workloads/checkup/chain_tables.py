"""Draws the problems of chains.cl, and works out their answers.

A table has four parts: the starts, a, b and the answers. Each part has a row for each chain, and a
column for each problem. The exact answers follow from closed forms in integers, so a CPU that is
being checked does not vouch for itself with the same instructions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

CHAINS, COLUMNS = 8, 2048
STEPS, SPECIAL_STEPS = 1024, 64
_CYCLES = STEPS // CHAINS
"""How often a chain goes through all of its column's values of b."""
_SHAPE = CHAINS, COLUMNS
_BLOCKS = COLUMNS // 256
"""The columns of a block share their values of b, and no work-group is wider than a block."""
_PRODUCT_GAP = 6
"""A product is under 2^-_PRODUCT_GAP of the top of its sum's binade."""

Table = NDArray[Any]


def float_table(rng: Generator, dtype: DTypeLike, *, subnormal: bool = False) -> Table:
    """Draw chains of x = fma(a, b, x), in which every bit of a, b and x is in play.

    x never leaves its binade, the span between two powers of two. Counted in units of its last
    place, each step therefore adds round(a·b), whatever x is. The columns' binades are spread over
    the type's whole range.
    """
    info: np.finfo[Any] = np.finfo(dtype)
    bits = info.nmant + 1
    a = _significands(rng, bits, _SHAPE)
    rising, low_bits = _by_column(_significands(rng, bits, (2, CHAINS // 2, _BLOCKS)))
    # Half of b nearly undoes the other half, so that x drifts by under 1/8 of its binade in all.
    falling = rising - rising % 2 ** (bits - 8) + low_bits % 2 ** (bits - 8)
    a_signs = rng.choice([-1, 1], _SHAPE)
    drift = _rounded_products(a, rising, bits) - _rounded_products(a, falling, bits)
    start = 3 * 2 ** (bits - 2) + rng.integers(-(2 ** (bits - 5)), 2 ** (bits - 5), _SHAPE)
    end = start + _CYCLES * a_signs * drift

    # Each block takes a part of the range. a and b stay normal numbers, or they would lose bits.
    span = 2 * (info.maxexp - 8) // _BLOCKS
    lowest = span * _by_column(rng.permutation(_BLOCKS) - _BLOCKS // 2)
    binade = lowest + rng.integers(span, size=COLUMNS)
    if subnormal:  # these have the last place of the lowest binade, and no leading bit
        lowest = binade = np.full(COLUMNS, info.minexp)
        start, end = start - 2 ** (bits - 1), end - 2 ** (bits - 1)
    x_scale = binade - (bits - 1)
    b_scale = lowest // 2 + _by_column(rng.integers(-span, span, _BLOCKS)) - (bits - 1)
    a_scale = x_scale - (bits + _PRODUCT_GAP) - b_scale
    x_signs = rng.choice([-1, 1], _SHAPE)
    parts = [
        (x_signs * start, x_scale),
        (x_signs * a_signs * a, a_scale),
        (np.concatenate([rising, -falling]), b_scale),
        (x_signs * end, x_scale),
    ]
    return np.stack([np.ldexp(whole.astype(dtype), scale) for whole, scale in parts])


def _by_column(by_block: NDArray[Any]) -> NDArray[Any]:
    return np.repeat(by_block, COLUMNS // _BLOCKS, axis=-1)


def _significands(rng: Generator, bits: int, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Draw numbers of `bits` bits. One of the low eight is set, so that no product is a tie."""
    return rng.integers(2 ** (bits - 1), 2**bits, shape) | 1 << rng.integers(8, size=shape)


def _rounded_products(a: NDArray[np.int64], b: NDArray[np.int64], bits: int) -> NDArray[np.int64]:
    """Return, for each row of a, the sum over b's rows of round(a·b / 2^(bits + _PRODUCT_GAP))."""
    half = (bits + 1) // 2
    (a_high, a_low), (b_high, b_low) = np.divmod(a[:, None], 2**half), np.divmod(b, 2**half)
    middle = a_high * b_low + a_low * b_high + (a_low * b_low >> half)
    top, extra_bits = a_high * b_high + (middle >> half), bits + _PRODUCT_GAP - 2 * half
    return np.asarray(((top + (1 << extra_bits - 1)) >> extra_bits).sum(axis=1))


def integer_table(rng: Generator) -> Table:
    """Draw chains of x = a·x + b + b′, modulo 2³². With an odd a, each step is one-to-one."""
    start, a = rng.integers(2**32, size=(2, *_SHAPE), dtype=np.uint32)
    b = _by_column(rng.integers(2**32, size=(CHAINS, _BLOCKS), dtype=np.uint32))
    a |= 1
    factor, offset = np.ones_like(a), np.zeros_like(a)
    for added in b + np.roll(b, -1, axis=0):
        factor, offset = a * factor, a * offset + added
    for _ in range(_CYCLES.bit_length() - 1):  # each of these doubles the number of cycles
        factor, offset = factor * factor, factor * offset + offset
    return np.stack([start, a, b, factor * start + offset])


# Each function, with the lowest and highest binade of its arguments. No result is near zero, where
# a small absolute error would be many units in the last place.
_FUNCTIONS: list[tuple[Callable[[Any], Any], int, int]] = [
    *((np.sin, -2, 0), (np.cos, -4, -1), (np.exp2, -4, 5), (np.log2, 2, 120)),
    *((lambda x: x**-0.5, -120, 120), (np.reciprocal, -120, 120), (np.sqrt, -120, 120)),
    (np.exp, -4, 5),
]


def special_table(rng: Generator) -> Table:
    """Draw chains that add up the bits of a function's values, along a row of arguments.

    The answers are those of correctly rounded functions, which a device only comes close to.
    """
    binades = np.stack([rng.integers(low, high + 1, COLUMNS) for _, low, high in _FUNCTIONS])
    first = np.ldexp(1 + rng.random(_SHAPE, np.float32), binades).view(np.uint32)
    stride = _by_column(rng.integers(1, 2**14, (CHAINS, _BLOCKS), np.uint32))
    start = rng.integers(2**32, size=_SHAPE, dtype=np.uint32)
    steps = np.arange(SPECIAL_STEPS, dtype=np.uint32)[:, None]
    end = start.copy()
    for chain, (function, _, _) in enumerate(_FUNCTIONS):
        arguments = (first[chain] + steps * stride[chain]).view(np.float32).astype(np.float64)
        values = function(arguments).astype(np.float32)
        end[chain] += values.view(np.uint32).sum(axis=0, dtype=np.uint32)
    return np.stack([start, first, stride, end])
