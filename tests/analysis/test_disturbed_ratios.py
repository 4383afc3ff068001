"""Time that a process spent waiting for a CPU stays out of the ratio, in every command."""

import pytest

from provenbench.analysis.intervals import Measured, paired_estimate, unpaired_estimate
from provenbench.analysis.verdict import judge
from provenbench.model.disturbance import least_disturbed
from provenbench.records.record import Process

# Each process is its time and the share that it lost. The scheduler counts only part of a wait.
QUICK, SLOW, WAITED = (2.5, 0), (100, 0), (16, 0.5)


def judged(a, b, least, may_stop=False):
    """Judge two sides as their records would be, where a side keeps `least` processes."""

    def measured(side):
        processes = [
            Process(samples={"time": [ms]}, round=n, lost={"cpu": lost}, disturbed=lost > 0.05)
            for n, (ms, lost) in enumerate(side)
        ]
        kept = least_disturbed(processes, least, lambda p: (p.disturbed, p.lost["cpu"]))
        medians = [process.samples["time"][0] for process in kept]
        return Measured(
            processes, row_medians=medians, stayed_disturbed=any(p.disturbed for p in kept)
        )

    sides = measured(a), measured(b)
    return judge(paired_estimate(*sides, may_stop=may_stop) or unpaired_estimate(*sides), "lower")


@pytest.mark.parametrize(
    ("b", "least", "may_stop"),
    [
        pytest.param([WAITED] * 2 + [QUICK] * 4, 4, False, id="two were retaken"),
        pytest.param([WAITED] * 4 + [QUICK] * 4, 4, False, id="all were retaken"),
        pytest.param([WAITED] * 2 + [QUICK] * 2 + [WAITED] * 3, 4, False, id="stayed disturbed"),
        pytest.param([WAITED] * 4 + [QUICK] * 3 + [WAITED], 4, False, id="only in its pairs"),
        pytest.param([WAITED] * 7 + [QUICK] * 6, 6, True, id="measured, a third undisturbed"),
        pytest.param([WAITED] * 9 + [QUICK] * 4, 6, True, id="measured, fewer"),
    ],
)
def test_one_side_waited(b, least, may_stop):
    found = judged([SLOW] * (len(b) if may_stop else least), b, least, may_stop)
    assert found.ratio == pytest.approx(0.025)
    assert found.ci_low <= found.ratio <= found.ci_high


@pytest.mark.parametrize(("count", "may_stop"), [(4, False), (13, True)])
def test_waiting_makes_no_regression(count, may_stop):
    b = [WAITED] * (count * 2 // 3 + 1) + [QUICK] * 4
    found = judged([QUICK] * count, b, 4, may_stop)
    assert found.ratio == pytest.approx(1) and found.verdict != "worse"


def test_waiting_hides_no_regression():
    found = judged([WAITED] * 4 + [QUICK] * 4, [(5, 0)] * 4, 4)
    assert (found.ratio, found.verdict) == (pytest.approx(2), "worse")


def test_pairs_that_waited_alike_still_see_through_drift():
    times = range(10, 40)
    a = [(ms, 0.1 + ms / 1e4) for ms in times]
    b = [(1.01 * ms, 0.1 - ms / 1e4) for ms in times]
    found = judged(a, b, 6, may_stop=True)
    assert (found.ratio, found.verdict) == (pytest.approx(1.01, abs=0.01), "same")


def test_equal_waiting_does_not_shrink_a_large_ratio():
    a, b = [(1, 0)] * 4 + [(6, 0.55)] * 26, [(10, 0.55)] * 26 + [(3, 0)] * 4
    found = judged(a, b, 6, may_stop=True)
    assert (found.ratio, found.verdict) == (pytest.approx(3), "worse")
    assert found.ci_low < found.ratio < found.ci_high


def test_medians_that_drifted_apart_do_not_move_equal_pairs():
    a = [(ms, 0.3 + ms / 1e4) for ms in range(10, 40)]
    b = [(ms, 0.3 - ms / 1e4) for ms in range(10, 40)]
    assert judged(a, b, 6, may_stop=True).ratio == pytest.approx(1, abs=0.01)


def test_the_interval_shows_why_sides_are_not_the_same():
    found = judged([(10, 0.5)] * 30, [(10.4, 0.5)] * 30, 6, may_stop=True)
    assert found.verdict == "inconclusive" and found.ci_high > 1.05


@pytest.mark.parametrize(
    ("b", "ratio", "verdict"),
    [([WAITED] * 6 + [(5, 0)] * 6, 2, "worse"), ([(5, 0.5)] * 12, 2, "inconclusive")],
    ids=["undisturbed in other rounds", "stayed disturbed"],
)
def test_functions_timed_in_rounds(b, ratio, verdict):
    a = [QUICK] * 6 + [WAITED] * 6 if verdict == "worse" else [QUICK] * 12
    found = judged(a, b, 6)
    assert (found.ratio, found.verdict) == (pytest.approx(ratio), verdict)
