import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from provenbench.model.workload import Wrong
from provenbench.worker.gate.accuracy import default_bound, judge, poison
from provenbench.worker.gate.answers import Answer, InputPrecisions, Unstable

SEEDS = st.integers(0, 2**32)


def judged(got, want, terms=1):
    return judge("y", got, want, bound=default_bound(got.dtype, terms), strict=True)


@given(SEEDS, st.integers(-25, 30))
def test_verdict_does_not_depend_on_scale(seed, exponent):
    want = np.random.default_rng(seed).standard_normal(200) * 10.0**exponent
    assert judged(want.astype(np.float32), want) < 0.02
    with pytest.raises(Wrong):
        judged((want * 1.0001).astype(np.float32), want)


@given(SEEDS, st.integers(1, 20_000), st.booleans())
def test_term_by_term_sums_stay_within_the_bound(seed, terms, positive):
    rng = np.random.default_rng(seed)
    values = (rng.random if positive else rng.standard_normal)((64, terms), dtype=np.float32)
    assert judged(np.cumsum(values, axis=1)[:, -1], values.sum(axis=1, dtype=float), terms) < 0.6


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e-39), ("f8", 1e-300), ("f2", 1e-5)])
def test_zeros_do_not_pass_for_the_smallest_values(dtype, size):
    with pytest.raises(Wrong):
        judged(np.zeros(50, dtype), np.full(50, size))


def test_infinities_must_match():
    want = np.array([np.inf, 1.0])
    assert judged(want.astype("f4"), want) == 0
    for got in ([-np.inf, 1], [np.inf, np.inf], [1e38, 1]):
        with pytest.raises(Wrong):
            judged(np.array(got, "f4"), want)


@given(SEEDS, st.sampled_from([np.nan, np.inf, -np.inf]), st.sampled_from(["f2", "f4", "c8"]))
def test_non_finite_values_are_right_only_where_the_reference_has_them(seed, odd, dtype):
    rng = np.random.default_rng(seed)
    want, (here, there) = rng.standard_normal(50), rng.permutation(50)[:2]
    want[here] = odd
    assert judged(want.astype(dtype), want) < 1
    unwritten = poison(np.dtype(dtype), seed, finite=True)
    for place, value in ((here, 0), (here, unwritten), (there, odd), (there, unwritten)):
        got = want.astype(dtype)
        got[place] = value
        with pytest.raises(Wrong), np.errstate(over="ignore"):
            judged(got, want)


def test_nans_do_not_tighten_the_bound():
    want = np.concatenate([np.full(10**5, np.nan), np.tile([1, 1e-3], 50)])
    assert judged((want + 2e-6).astype("f4"), want) < 0.5


@pytest.mark.parametrize("fault", [None, "last", "nan", "small", "inexact"])
def test_large_output_is_judged_like_a_small_one(fault):
    want = np.tile([1e9, 1.0, -3.0], 40_000)
    got = want.astype(np.float32)
    got[-1] = {"last": 1e6, "nan": np.nan, "inexact": -2}.get(fault, -3)
    got[1::3] = 0 if fault == "small" else 1
    options = {"bound": 1e-5, "strict": True, "exact": fault == "inexact"}
    if fault:
        with pytest.raises(Wrong):
            judge("c", got, want, **options)
    else:
        assert judge("c", got, want, **options) == 0


@given(SEEDS, st.sampled_from(["fp32", "bf16"]), st.floats(-7, 0), st.floats(0, 3), st.booleans())
def test_reference_meets_its_own_bound_or_is_unstable(seed, precision, error, tail, is_gradient):
    rng = np.random.default_rng(seed)
    want = rng.standard_normal(64) * np.exp(tail * rng.standard_normal(64))
    own = want * (1 + 10**error * rng.standard_normal(64) * np.exp(tail * rng.standard_normal(64)))

    class Known(Answer):
        def outputs(self, emulated, change=None):
            return {"y": own}

    inputs = InputPrecisions(precision, precision)
    answer = Known({"y": want}, {"y": precision}, inputs, terms=1, are_gradients=is_gradient)
    with contextlib.suppress(Unstable):
        assert answer.check("y", own, None, strict=True).bound <= 0.25
        with pytest.raises(Wrong):
            answer.check("y", 1.1 * want, None, strict=True)
