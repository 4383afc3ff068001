import math

import numpy as np
import pytest

from provenbench.analysis.compare.comparison import _what_more_measuring_would_do
from provenbench.analysis.confidence import sequence_by_signs
from provenbench.analysis.intervals import Estimate, Measured, paired_estimate, unpaired_estimate
from provenbench.analysis.verdict import judge
from provenbench.records.record import Process


def test_looking_after_every_pair_keeps_the_risk():
    """Follow every path of a fair coin exactly, and add up those that ever exclude the median."""
    chances, missed = np.ones(1), 0.0
    for count in range(1, 2001):
        chances = np.convolve(chances, [0.5, 0.5])
        low, _ = sequence_by_signs(range(1, count + 1), 0.01)
        if math.isfinite(low):
            missed += 2 * chances[:low].sum()
            chances[:low] = chances[-low:] = 0
    assert 0.004 < missed < 0.01


def measured(times, **more):
    return Measured(
        [Process(samples={"time": [ms]}, round=n, **more) for n, ms in enumerate(times)]
    )


def test_pairs_see_through_drift():
    a = [10, 20, 12, 30, 15, 25]
    b = [ms * share for ms, share in zip(a, [1.1, 1.11, 1.09, 1.1, 1.1, 1.1], strict=True)]
    assert judge(unpaired_estimate(measured(a), measured(b)), "lower").verdict == "inconclusive"
    paired = judge(paired_estimate(measured(a), measured(b)), "lower")
    assert (paired.verdict, paired.ratio) == ("worse", pytest.approx(1.1))


@pytest.mark.parametrize(
    ("theirs", "ratio"),
    [
        pytest.param([11, None, 33, 50], 1.1, id="turns that both kept"),
        pytest.param([None, 22, None, None], 1.1, id="one such turn"),
        pytest.param([None, None, None, 50], 1.5, id="none, so the medians"),
        pytest.param([11, 22], 1.5, id="out of step, so the medians"),
    ],
)
def test_a_pair_is_of_its_turns(theirs, ratio):
    a, b = (
        measured([20], turns={"time": [10, 20, 30, None]}),
        measured([30], turns={"time": theirs}),
    )
    assert math.exp(paired_estimate(a, b).log_ratio) == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("ratio", "lost", "verdict"),
    [
        (2, (0, 0.5), "inconclusive"),  # waiting explains it all
        (2, (0.5, 0.5), "worse"),
        (1.04, (0.5, 0.5), "inconclusive"),  # equal waiting may hide half of a difference
        (1.01, (0.5, 0.5), "same"),
        (1, (0.95, 0.95), "inconclusive"),
    ],
)
def test_disturbed_pairs_count_for_less(ratio, lost, verdict):
    a, b = (
        measured([ms] * 30, lost={"cpu": share}, disturbed=share > 0)
        for ms, share in zip((1, ratio**0.999), lost, strict=True)
    )
    assert judge(paired_estimate(a, b, may_stop=True), "lower").verdict == verdict


@pytest.mark.parametrize(
    ("pairs", "reach", "advice"),
    [
        (4, math.inf, "an alarm needs 8 pairs"),
        (10, math.inf, "10 pairs are too few for this noise"),
        (8, 2, "8 pairs are too few for this noise"),
        (100, 2, "the noise is too large"),
        (100, 0.095, "about 4 times as long"),
    ],
)
def test_the_advice_of_an_inconclusive_row_fits_its_pairs(pairs, reach, advice):
    estimate = Estimate(0, (-reach, reach), (-reach, reach), pairs)
    assert advice in _what_more_measuring_would_do(estimate, 0.05, comparisons=131)
