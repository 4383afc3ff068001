import pytest
from invented import WRONG

from provenbench.analysis.compare.rankings import TARGET, rankings_along
from provenbench.analysis.points import points_of
from provenbench.records.record import Metric
from provenbench.report.text.answers import answer_of
from provenbench.report.workload_results import workload_results


def answer(made):
    (results,) = workload_results(points_of(made.entries))
    return " ".join(answer_of(results)).strip()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ([4] * 3, [1] * 3, "new is fastest in w on a: 4.00× as fast as old (95% interval 4.00–4."),
        ([1.01] * 3, [1] * 3, "new and old are level in w on a, within 5%: new is 1.01× as fast"),
        ([1, 2, 4], [1] * 3, "No clear winner in w on a: new is 2.00× as fast as old (95% int"),
        ([4], [1], "No clear winner in w on a. new against old has no interval"),
    ],
)
def test_a_win_needs_its_interval_and_inconclusive_is_no_tie(made, old, new, said):
    made.add("a", "w", old, variant="old")
    made.add("a", "w", new, variant="new")
    assert answer(made).startswith(said)


def test_one_large_win_does_not_hide_two_losses(made):
    for shape, ms in (("x", 0.1), ("y", 1.25), ("z", 1.25)):
        made.add("a", "w", [1] * 3, variant="old", shape=shape)
        made.add("a", "w", [ms] * 3, variant="new", shape=shape)
    assert answer(made) == (
        "In w on a it depends on the case: on average new is 1.86× as fast as old (95% interval "
        "1.86–1.86). That is the geometric mean of 3 cases: new is slower in 2 and faster in 1."
    )


def test_a_win_says_what_it_leaves_out(made):
    for shape in "xy":
        made.add("a", "w", [2] * 3, variant="old", shape=shape)
        made.add("a", "w", [2] * 3, variant="older", shape=shape)
    made.add("a", "w", [1] * 3, variant="new", shape="x")
    made.add("a", "w", [0.1] * 3, about={"flops": 1}, variant="less work", shape="x")
    assert answer(made).endswith(
        "new has no figure for 1 other case. "
        "new shares no case of equal work and method with less work."
    )


def test_a_metric_that_is_no_speed_is_not_called_one(made):
    score = {"metrics": {"time": Metric(unit="points", better="higher", method="read")}}
    for target, points in (("a", 1), ("b", 3)):
        made.add(target, "w", [points] * 3, more=score | {"status": "unverified"})
    assert answer(made) == (
        "b is best in w: 3.00× as good as a (95% interval 3.00–3.00). Nothing checked the answers."
    )


def test_with_nothing_to_compare_it_gives_the_figures(made):
    made.add("a", "w", [1, 2, 3], n=1)
    made.add("a", "w", [9], n=2)
    made.add("old", "w", [0.1] * 3, "carried-forward", n=1)
    assert answer(made) == (
        "w on a takes from 2.00 ms (95% interval 1.00–3.00) at n 1 to 9.00 ms (no interval) at n 2."
    )


def add_variants(made, **times):
    """Add each variant's times at n = 1, 2, … A dictionary in a time's place is a failure."""
    for variant, cases in times.items():
        for n, ms in enumerate(cases, 1):
            failure = ms if isinstance(ms, dict) else None
            made.add("a", "w", [1 if failure else ms] * 3, more=failure, variant=variant, n=n)


@pytest.mark.parametrize(
    ("status", "said"), [("wrong", "was wrong"), ("crashed", "crashed"), ("timeout", "timed out")]
)
def test_a_comparator_that_fails_a_case_does_not_win(made, status, said):
    add_variants(made, old=[4, 4, 4], new=[1, 1, WRONG | {"status": status}])
    assert answer(made) == (
        f"No winner in w on a: new {said} in 1 case. On the 2 cases that both passed, "
        "new is 4.00× as fast as old (95% interval 4.00–4.00)."
    )


def test_the_winner_is_the_best_of_those_that_pass(made):
    add_variants(made, old=[4, 4], hasty=[1, WRONG], new=[2, 2], broken=[WRONG, WRONG])
    assert answer(made).startswith(
        "new is fastest in w on a, of those that passed every case: 2.00× as fast as old (95% "
        "interval 2.00–2.00). hasty was wrong in 1 case and broken was wrong in 2 cases."
    )


def test_a_wrong_answer_on_another_target_counts(made):
    add_variants(made, old=[4], new=[1])
    made.add("b", "w", 1, more=WRONG, variant="new", n=1)
    assert answer(made).startswith("No winner in w on a: new was wrong in 1 case on b.")


def test_a_target_that_is_wrong_in_a_case_does_not_win(made):
    for n in (1, 2):
        made.add("slow", "w", [4] * 3, n=n)
        made.add("quick", "w", [1] * 3, more=WRONG if n == 2 else None, n=n)
    assert answer(made).startswith("No winner in w: quick was wrong in 1 case.")


def test_the_mean_over_workloads_is_of_one_metric(made):
    size = {"metrics": {"time": Metric(unit="MiB", better="lower", method="read")}}
    for workload, more, value in (("t", None, 4), ("u", None, 4), ("v", size, 0.25)):
        made.add("a", workload, [1] * 3, more=more)
        made.add("b", workload, [value] * 3, more=more)
    rankings = rankings_along(TARGET, points_of(made.entries))
    assert [r.over("a")[0].mean.ratio for r in rankings] == pytest.approx([0.25, 4])


@pytest.mark.parametrize(
    ("status", "said"), [("timeout", "new is fastest"), ("wrong", "No winner")]
)
def test_a_case_that_all_fail_counts_only_if_they_are_wrong(made, status, said):
    failure = WRONG | {"status": status}
    add_variants(made, old=[4, failure], new=[1, failure])
    assert answer(made).startswith(said)
