"""Measuring stops after a few pairs where that is safe, and raises few false alarms."""

import subprocess
import sys

import pytest
from simulations import NOISES, normal, simulate


@pytest.mark.parametrize("comparisons", [1, 50, 1000])
@pytest.mark.parametrize(("ratio", "pairs"), [(2, 5), (0.5, 5), (400, 3)])
def test_a_large_change_takes_a_few_pairs_however_many_cases(ratio, pairs, comparisons):
    (trials,) = simulate(normal(0.005), ratio, [0.02], 10, comparisons=comparisons)
    assert (trials.share("worse" if ratio > 1 else "better"), trials.median_pairs) == (1, pairs)


@pytest.mark.parametrize(("disturbed", "pairs"), [(0, 5), (1 / 3, 8)])
@pytest.mark.parametrize(("ratio", "verdict"), [(1, "same"), (1.04, "worse")])
def test_quiet_pairs_settle_soon(ratio, verdict, disturbed, pairs):
    """Five undisturbed pairs decide. With a third disturbed, those take 7.5 on average."""
    (trials,) = simulate(normal(0.005), ratio, [0.02], 50, disturbed=disturbed)
    assert trials.share(verdict) == 1 and trials.median_pairs <= pairs


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "same"), (1.04, "worse"), (2, "worse")])
def test_one_outlier_costs_two_pairs(ratio, verdict):
    sides = iter([0, 0.4] * 20)

    def noise(rng, count):
        logs = normal(0.003)(rng, count)
        logs[1] += next(sides)
        return logs

    (trials,) = simulate(noise, ratio, [0.02], 20)
    assert trials.share(verdict) == 1 and trials.median_pairs <= 7


@pytest.mark.parametrize("name", ["two speeds, 20% apart", "two speeds, 2× apart", "10% normal"])
def test_a_few_pairs_that_agree_by_luck_raise_no_alarm(name):
    assert simulate(NOISES[name], 1, [0.02], 500, most_pairs=7)[0].share("better", "worse") < 0.01


def test_a_slowdown_is_found_among_outliers():
    noise = NOISES["1%, and 1 in 3 slowed by 20 to 100%"]
    assert simulate(noise, 1.04, [0.02], 20, most_pairs=300)[0].share("worse") >= 0.95


def test_the_measuring_loop_needs_neither_pandas_nor_scipy():
    program = """
import sys
from provenbench.analysis import intervals, verdict
from provenbench.records.record import Process
side = intervals.Measured([Process(samples={"time": [1, 2]}, round=n) for n in range(9)])
assert verdict.is_settled(intervals.paired_estimate(side, side, may_stop=True), 0.02)
assert not {"pandas", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
