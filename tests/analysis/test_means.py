"""No verdict stands where the means contradict the medians, and noise withholds none."""

import numpy as np
import pytest
from invented import Inventor

from provenbench.analysis.compare.comparison import compare
from provenbench.analysis.compare.selections import selection_of
from provenbench.analysis.intervals import Measured, paired_estimate
from provenbench.analysis.points import points_of
from provenbench.analysis.verdict import is_settled, judge
from provenbench.records.record import Process
from provenbench.report.text.answers import answer_of
from provenbench.report.workload_results import workload_results


def processes(ms, count=6, calls=20, slow_ms=None, is_slow=lambda process, call: False):
    rng = np.random.default_rng([count, round(1000 * ms)])
    return [
        Process(
            samples={
                "time": [
                    (slow_ms if is_slow(number, call) else ms) * rng.normal(1, 0.005)
                    for call in range(calls)
                ]
            },
            round=number,
        )
        for number in range(count)
    ]


def one_in_five(process, call):
    return call % 5 == 0


def estimate(a, b):
    return paired_estimate(Measured(a), Measured(b), may_stop=True)


@pytest.mark.parametrize("kind", ["two sweeps", "interleaved", "measured"])
@pytest.mark.parametrize(("ms", "of_means"), [(0.5, 4.4), (1.001, 4.8)])
def test_a_recurring_cost_withholds_the_verdict(real_record, kind, ms, of_means):
    made = Inventor(real_record)
    sides = {"steady": processes(1), "batched": processes(ms, slow_ms=20, is_slow=one_in_five)}
    for name, side in sides.items():
        more = {"processes": side, "session": name if kind == "two sweeps" else "one"}
        record = made.add("cpu", "w", 1, more=more, variant=name)
        record.conditions["protocol paired"] = kind == "measured"
    steady, batched = (selection_of(f"variant={name}", made.evidence) for name in sides)
    (row,), (reverse,) = compare(steady, batched), compare(batched, steady)
    assert (row.outcome.verdict, reverse.outcome.verdict) == ("inconclusive", "inconclusive")
    assert (row.suspected, row.outcome.of_means) == (True, pytest.approx(of_means, rel=0.01))
    assert f"{row.outcome.ratio:.2f}"[:3] in row.reason and f"means is {of_means}" in row.reason
    (results,) = workload_results(points_of(made.entries))
    headline = answer_of(results).headline
    assert headline.startswith("No clear winner") and "as fast in the mean" in headline


@pytest.mark.parametrize(("ms", "verdict"), [(0.9, "better"), (1.001, "same")])
@pytest.mark.parametrize(
    "is_slow",
    [
        pytest.param(lambda process, call: (process, call) == (2, 7), id="a stray call"),
        pytest.param(lambda process, call: process == 3 and call < 8, id="a burst"),
    ],
)
@pytest.mark.parametrize(("slow_ms", "count"), [(3, 6), (500, 30)])
def test_noise_withholds_no_verdict(ms, verdict, is_slow, slow_ms, count):
    b = processes(ms, count, slow_ms=slow_ms, is_slow=is_slow)
    found = estimate(processes(1, count), b)
    assert judge(found, "lower").verdict == verdict and is_settled(found, 0.05)


@pytest.mark.parametrize("ms", [0.5, 1.001])
def test_one_call_that_outweighs_the_rest_is_given_the_chance_to_recur(ms):
    def side(count, period):
        def is_slow(process, call):
            return (20 * process + call) % period == 47

        return processes(ms, count, slow_ms=500, is_slow=is_slow)

    assert not is_settled(estimate(processes(1), side(6, 400)), 0.05)
    late = judge(estimate(processes(1, 30), side(30, 400)), "lower")
    assert (late.verdict, late.of_means) == ("inconclusive", pytest.approx(ms + 5 / 3, rel=0.01))


def test_a_recurring_cost_that_changes_no_order_withholds_nothing():
    found = estimate(processes(1), processes(0.5, slow_ms=2, is_slow=one_in_five))
    assert judge(found, "lower").verdict == "better" and is_settled(found, 0.05)


def test_a_cost_that_both_sides_pay_withholds_nothing():
    a, b = (processes(ms, slow_ms=20, is_slow=one_in_five) for ms in (1, 1.001))
    assert judge(estimate(a, b), "lower").verdict == "same"


def test_measuring_goes_on_until_a_rare_cost_is_seen_to_recur():
    def rare(process, call):
        return process % 3 == 0 and call == 9

    early, late = (
        estimate(processes(1, count), processes(0.5, count, slow_ms=100, is_slow=rare))
        for count in (5, 30)
    )
    assert not is_settled(early, 0.05)
    assert is_settled(late, 0.05) and judge(late, "lower").verdict == "inconclusive"


def test_the_warm_up_is_a_witness_too():
    warmup, *b = processes(0.5, slow_ms=100, is_slow=lambda process, call: process < 2 and call < 3)
    a = Measured(processes(1)[1:])
    verdicts = [
        judge(paired_estimate(a, Measured(b[:4], first)), "lower").verdict
        for first in (processes(0.5)[0], warmup)
    ]
    assert verdicts == ["better", "inconclusive"]


@pytest.mark.parametrize(("recurs", "verdict"), [(True, "inconclusive"), (False, "better")])
def test_waiting_neither_hides_a_recurring_cost_nor_passes_for_one(recurs, verdict):
    b = processes(0.5, slow_ms=20, is_slow=lambda *at: recurs and one_in_five(*at))
    a = processes(1)
    for process in (*a, *b):
        process.lost, process.disturbed = {"cpu": 0.8}, True
    for process in a if recurs else b:
        process.samples["time"][3] *= 81  # the wait fell on a timed call
    sides = (Measured(side, stayed_disturbed=True) for side in (a, b))
    assert judge(paired_estimate(*sides), "lower").verdict == verdict


def test_slow_calls_count_although_their_rounds_were_disturbed():
    """Only the rounds with no slow call escaped the other work, and so were kept."""

    def side(ms, mean_over_median):
        return Measured(
            [
                Process(
                    samples={"time": [ms] * 3},
                    round=number,
                    lost={"cpu": 0.5} if number % 2 else {},
                    disturbed=bool(number % 2),
                    calls=12,
                    mean_over_median=mean_over_median if number % 2 else 1,
                )
                for number in range(1, 21)
            ]
        )

    ratio = judge(paired_estimate(side(0.5, 1), side(0.05, 39), may_stop=True), "lower")
    assert (ratio.verdict, ratio.of_means) == ("inconclusive", pytest.approx(2))
