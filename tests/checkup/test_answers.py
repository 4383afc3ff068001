"""The answers that a device is held to, against slow and plain arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

from provenbench.workloads.checkup import chain_tables, matrix
from provenbench.workloads.checkup.chain_tables import CHAINS, COLUMNS, STEPS


def exact_fma(a, b, x):
    """Round a·b + x to the nearest value of x's type."""
    exact, info = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(x)), np.finfo(x.dtype)
    binade = max(math.frexp(exact)[1] - 1, info.minexp)
    last_place = Fraction(2) ** (binade - info.nmant)
    return x.dtype.type(round(exact / last_place) * last_place)


@pytest.mark.parametrize("subnormal", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_chains_end_where_correctly_rounded_steps_do(dtype, subnormal):
    start, a, b, end = chain_tables.float_table(
        np.random.default_rng(1), dtype, subnormal=subnormal
    )
    extremes = np.argmin(abs(start[0])), np.argmax(abs(start[0])), np.argmin(abs(a[0]))
    for column in extremes:
        x = start[0, column]
        for step in range(STEPS):
            x = exact_fma(a[0, column], b[step % CHAINS, column], x)
        assert x == end[0, column] != start[0, column]


@pytest.mark.parametrize("subnormal", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_draw_loses_a_bit_or_leaves_its_binade(dtype, subnormal):
    """Either would blame a sound device."""
    info = np.finfo(dtype)
    for seed in range(50):
        table = chain_tables.float_table(np.random.default_rng(seed), dtype, subnormal=subnormal)
        start, a, b, end = abs(table)
        assert np.isfinite(table).all() and min(a.min(), b.min()) >= info.smallest_normal
        if subnormal:
            assert 0 < end.min() < end.max() < info.smallest_normal
        else:
            (fraction, binade), (_, start_binade) = np.frexp(end), np.frexp(start)
            # Within a cycle, a sum strays by at most four products: 1/16 of the binade's top.
            assert (binade == start_binade).all() and abs(fraction - 0.75).max() < 0.25 - 1 / 16
            assert binade.min() < 0.9 * info.minexp and binade.max() > 0.9 * info.maxexp


def test_integer_chains_end_where_their_steps_do():
    x, a, b, end = chain_tables.integer_table(np.random.default_rng(2))
    for step in range(STEPS):
        x = x * a + b[step % CHAINS] + b[(step + 1) % CHAINS]
    assert x.shape == (CHAINS, COLUMNS) and np.array_equal(x, end)


def decoded(name, stored):
    if name == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32).astype(float)
    if name == "fp8":
        bits = stored.astype(int)
        assert (bits & 0x7F).max() < 0x7F and (bits & 0x78).min() > 0  # no NaN, no subnormal
        return (1 - 2 * (bits >> 7)) * (1 + (bits & 7) / 8) * 2.0 ** ((bits >> 3 & 15) - 7)
    assert name != "tf32" or not (stored.view(np.uint32) & 0x1FFF).any()
    return stored.astype(float)


@pytest.mark.parametrize("name", matrix.PRECISIONS)
def test_matrix_sums_are_exact_in_any_order(name):
    precision = matrix.PRECISIONS[name]
    for number in range(30):
        operands, sums = matrix.draw_problem(np.random.default_rng(number), precision, number)
        a, negated, b = np.split(decoded(name, operands), [64, 128])
        b, (start, end) = np.tile(b, (16, 1)), sums.astype(float)
        assert np.array_equal(negated, -a) and np.array_equal(start + a @ b.T, end)
        _, bits = np.frexp(start)
        last_place = 2.0 ** (bits - precision.sum_bits)
        assert not (a[:, None] * b % last_place[..., None]).any()
        assert (abs(start) + abs(a) @ abs(b).T < 2.0**bits).all()
        assert (start / last_place % 2).any()
