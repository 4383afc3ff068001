"""What `compare --check` lets through, and what a mean is taken over."""

import pytest
from invented import Inventor

from provenbench.analysis.compare.comparison import SUSPECTED, compare, objections
from provenbench.analysis.compare.selections import Selection
from provenbench.records.record import Metric, Process
from provenbench.report.text.pull_request import comparison_markdown


def compared(made, **options):
    a, b = (Selection(t, [e for e in made.entries if e.target == t], []) for t in "ab")
    return compare(a, b, **options)


@pytest.mark.parametrize(
    ("a", "b", "better", "suspected"),
    [
        ([1], [300], "lower", True),
        ([1], [1.06], "lower", True),
        ([1], [1.04], "lower", False),
        ([1], [0.1], "lower", False),
        ([1, 2, 9], [1.5, 4, 9], "lower", True),
        ([100], [90], "higher", True),
        ([100], [97], "higher", False),
        ([100], [900], "higher", False),
        ([100], [50], None, True),
        ([100], [200], None, True),
        ([100], [101], None, False),
        ([0, 0, 3], [0, 5, 90], "lower", True),
        ([0, 5, 90], [0, 0, 3], "lower", False),
        ([0, 5, 90], [0, 0, 3], "higher", True),
        ([-9, -5, 0], [-7, 4, 30], "lower", True),
    ],
)
def test_an_undecided_case_fails_if_its_estimate_is_worse(real_record, a, b, better, suspected):
    made = Inventor(real_record)
    metrics = {"metrics": {"time": Metric(unit="points", better=better, method="read")}}
    made.add("a", "w", a, more=metrics)
    made.add("b", "w", b, more=metrics)
    (item,) = compared(made)
    assert (item.outcome.verdict, item.for_json()["suspected"]) == ("inconclusive", suspected)
    assert objections([item]) == ([f"1 {SUSPECTED}"] if suspected else [])
    assert len(objections([item], strict=True)) == 1


def test_a_check_of_nothing_fails():
    assert objections([]) == ["nothing could be compared"]


def test_the_check_names_an_imported_slowdown(study):
    study.write("config/config.yaml", "targets: {}\nworkloads: {}\n")
    for target, pack_ms in (("old", 2), ("new", 70)):
        study.write(f"{target}.csv", f"name,time (ms)\npack,{pack_ms}\nunpack,3\n")
        study.command("import", f"{target}.csv", "--target", target, "--workload", "codec")
    done = study.command("compare", "old", "new", "--check", "--format=markdown", status=1)
    headline, case = done.stderr.splitlines()
    assert headline == f"The check failed: 1 {SUSPECTED}"
    assert "=pack" in case and "B/A 35.00" in case
    (sentence,) = (line for line in done.stdout.splitlines() if "estimated worse" in line)
    assert "=pack" in sentence and "unpack" not in sentence


@pytest.mark.parametrize("names", [("solve", "memory"), ("value", "value")])
def test_each_metric_has_a_mean(real_record, names):
    made = Inventor(real_record)
    for workload, name, unit, factor in (
        ("u", names[0], "ms", 2),
        ("v", names[0], "s", 8),
        ("w", names[1], "MiB", 1 / 16),
    ):
        for target, value in (("a", 1), ("b", factor)):
            more = {"metrics": {name: Metric(unit=unit, better="lower", method="read")}}
            more["processes"] = [Process(samples={name: [value]})] * 3
            made.add(target, workload, 1, more=more)
    found = compared(made)
    assert [item.geometric_mean for item in found] == pytest.approx([4, 4, 1 / 16])
    first, second = (
        s for s in comparison_markdown(found, "ab", 0.05).splitlines() if "geometric" in s
    )
    assert names[0] in first and "4.000 over 2 cases" in first
    assert names[1] in second and "0.06250 over 1 case" in second
