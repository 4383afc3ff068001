"""The speed-ups and efficiencies of scaling studies, and where scaling stops paying."""

import csv
import io
import re
import zipfile

import pytest
from invented import WRONG
from scaled import CROWDED, THREADS, ScalingStudy
from studies import TOOK, by

import provenbench as pb
from provenbench.analysis.diagnoses import findings_of
from provenbench.analysis.summary import summary_of
from provenbench.bundles.packing import write_bundle
from provenbench.files.ownership import is_table
from provenbench.model.errors import Problem
from provenbench.records.evidence import evidence_of, listing_text, read_listing
from provenbench.records.record import Metric, Process
from provenbench.report.text.exports import as_csv, as_dicts
from provenbench.study.columns import OF_SCALING
from provenbench.study.scaling import Scaling, axes_along

GROWING = [{"threads": n, "n": 100 * n} for n in (2, 4, 8)]


@pytest.fixture
def made(real_record, study):
    return ScalingStudy(real_record, study)


def column(made, name):
    return [row[name] for row in as_dicts(summary_of(made.lines))]


def in_unit(unit, better, method="printed by the command"):
    return {"metrics": {"time": Metric(unit=unit, better=better, method=method)}}


@pytest.mark.parametrize(
    ("kind", "unit", "better", "values", "speed_ups"),
    [
        ("strong", "ms", "lower", [120, 80, 40], [1, 1.5, 3]),
        ("strong", "s/step", "lower", [120, 80, 40], [1, 1.5, 3]),
        ("strong", "GB/s", "higher", [10, 15, 30], [1, 1.5, 3]),
        ("weak", "ms", "lower", [60, 80, 120], [1, 1.5, 2]),
        ("weak", "cells/s", "higher", [10, 15, 20], [1, 1.5, 2]),
    ],
)
def test_speed_ups_are_over_the_least_count(made, kind, unit, better, values, speed_ups):
    made.configure(kind, axes={"threads": [8, 2, 4]})
    for count, value in zip((2, 4, 8), values, strict=True):
        made.add("a", "w", value, more=in_unit(unit, better), threads=count)
    efficiencies = [speed_up / ideal for speed_up, ideal in zip(speed_ups, (1, 2, 4), strict=True)]
    for name, expected in ("speedup", speed_ups), ("efficiency", efficiencies):
        value, low, high = (column(made, name + end) for end in ("", "_low", "_high"))
        assert value == pytest.approx(expected, rel=0.02)
        assert value[0] == low[0] == high[0] == 1
        assert all(0.95 * value[n] < low[n] < value[n] < high[n] < 1.05 * value[n] for n in (1, 2))


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("strong", in_unit("ms", "lower", "CPU time of the process and its children")),
        ("strong", in_unit("MiB", "lower")),
        ("strong", in_unit("instructions", "lower", "instructions, by Valgrind")),
        ("strong", in_unit("%", "higher")),
        ("weak", in_unit("steps/s", "higher")),
    ],
)
def test_a_metric_that_is_no_speed_gets_no_speed_up(made, kind, metric):
    made.configure(kind, axes=THREADS).series({1: 8, 2: 4}, more={1: metric, 2: metric})
    assert [column(made, name) for name in OF_SCALING] == [[None, None]] * 6


def test_each_target_and_each_other_axis_makes_a_series(made):
    made.configure(axes=THREADS | {"n": [10, 20]})
    made.series({1: 8, 2: 4}, n=10).series({1: 30, 2: 20}, n=20).series({1: 5, 2: 5}, "b", n=10)
    assert column(made, "speedup") == pytest.approx([1, 2, 1, 1.5, 1, 1], rel=0.02)


def test_a_size_that_grows_with_the_count_stays_in_the_series(made):
    cases = [case | {"way": way} for way in "xy" for case in GROWING]
    made.configure("weak", cases=cases)
    for case, ms in zip(cases, (10, 10, 20, 40, 50, 80), strict=True):
        made.add("a", "w", ms, **case)
    assert column(made, "efficiency") == pytest.approx([1, 1, 0.5, 1, 0.8, 0.5], rel=0.02)


@pytest.mark.parametrize(
    ("others", "along"),
    [
        ({"grid": ["1x1", "2x1", "2x2", "4x2"]}, ["grid"]),
        ({"nx": [1, 2, 2, 4], "ny": [1, 1, 2, 2]}, ["nx", "ny"]),
        ({"n": [1, 2, 4, 8], "way": "xxyy", "block": [16] * 4}, ["n"]),
    ],
)
def test_the_sizes_of_a_weak_study_are_told_from_other_axes(others, along):
    cases = [{"threads": 2**n} | {a: values[n] for a, values in others.items()} for n in range(4)]
    assert axes_along(Scaling(axis="threads", kind="weak"), cases) == ["threads", *along]


@pytest.mark.parametrize("least", [{}, {1: 1}], ids=["missing", "wrong"])
def test_no_other_count_replaces_the_baseline(made, least):
    made.configure(axes=THREADS).series(least | {2: 4, 4: 2}, more={1: WRONG})
    assert {cell for name in OF_SCALING for cell in column(made, name)} == {None}


@pytest.mark.parametrize(("kind", "expected"), [("strong", [1, None, 1]), ("weak", [1, 2, None])])
def test_stated_work_must_fit_the_kind(made, kind, expected):
    about = {1: {"flops": 100}, 2: {"flops": 200}, 4: {"flops": 100}}
    made.configure(kind, axes=THREADS).series(dict.fromkeys(about, 8), about=about)
    assert [value and round(value, 1) for value in column(made, "speedup")] == expected


def test_interleaved_counts_are_compared_pair_by_pair(made):
    made.configure(axes=THREADS)
    for count in (1, 2):
        drifting = [Process(samples={"time": [n / count]}, round=n) for n in range(1, 9)]
        made.add("a", "w", 1, more={"processes": drifting}, threads=count)
    assert [column(made, name)[1] for name in OF_SCALING] == pytest.approx([2] * 3 + [1] * 3)


def test_a_workloads_column_of_the_same_name_is_kept(made):
    made.configure(axes=THREADS).series({1: 8}, about={1: {"columns": {"efficiency": 0.3}}})
    assert (column(made, "efficiency"), column(made, "efficiency_")) == ([1], [0.3])


@pytest.mark.parametrize(
    ("kind", "times", "about", "said"),
    [
        ("strong", [80, 40, 36, 44], {}, "at threads=2: threads=4, the best of the larger counts,"),
        ("strong", [80, 80, 80, 80], {}, "stops paying at threads=1: "),
        ("strong", [80, [58, 70] * 3, 64, 64], {}, "stops paying at threads=2 or earlier: "),
        ("weak", [10, 10, 10, 20], {}, "at threads=4: threads=8 gets 1.0"),
        ("strong", [80, 40, 40, 10], {}, None),
        ("strong", [80, 40, 20, [9, 20, 21, 40, 19, 30]], {}, None),
        ("strong", [80, 40, 20, 200], {8: CROWDED}, None),
        ("weak", [10, 10, 10, 10], {}, None),
    ],
    ids=["limit", "flat", "borderline", "weak", "recovers", "unsure", "crowded", "ideal-weak"],
)
def test_scaling_stops_paying_only_where_the_intervals_say_so(made, kind, times, about, said):
    made.configure(kind, axes=THREADS)
    made.series(dict(zip(THREADS["threads"], times, strict=True)), about=about)
    kinds = "scaling", "plateau", "cliff"
    findings = [finding for finding in findings_of(made.evidence) if finding.kind in kinds]
    assert [(f.kind, said in f.sentence) for f in findings] == ([("scaling", True)] if said else [])


@pytest.mark.parametrize(
    ("kind", "entry", "said"),
    [
        ("strong", {"axes": {"thread": [1, 2]}}, "no such axis `threads`; did you mean `thread`?"),
        ("strong", {"axes": {"threads": [0, 2]}}, "`0` is not a positive number"),
        ("strong", {"axes": {"threads": [1, "all"]}}, "`all` is not a positive number"),
        ("strong", {"axes": {"threads": [4]}}, "only one value"),
        ("strong", {"cases": [{"threads": 1}, {"n": 2}]}, "not an axis of every case"),
        ("strong", {"axes": THREADS, "command": "true"}, "nothing passes `threads`"),
        ("strong", {"axes": THREADS, "env": {"OMP_NUM_THREAD": "{threads}"}}, "does not read"),
        ("strong", {"cases": GROWING}, "say `kind: weak`"),
        ("weak", {"cases": [*GROWING, {"threads": 2, "n": 400}]}, "names each series"),
        ("strong", {"axes": THREADS, "metric": "cpu-time"}, "no metric gives a speed-up"),
        ("strong", {"axes": THREADS | {"speedup": [1]}}, "give that axis another name"),
    ],
)
def test_a_mistake_in_scaling_is_named_with_its_line(made, study, kind, entry, said):
    with pytest.raises(Problem) as raised:
        made.configure(kind, **entry)
    key, line = re.search(r"w\.scaling\.(\w+): .*\(line (\d+)\)", str(raised.value)).groups()
    lines = (study.root / "config/config.yaml").read_text().splitlines()
    assert said in str(raised.value) and lines[int(line) - 1].split()[0] == f"{key}:"


def test_scaling_that_is_added_later_reaches_the_tables_and_bundles(study):
    entry = {"command": ["sh", "-c", "echo took $((800 / {threads} + 200)) ms"], "metric": TOOK}
    entry |= {"check": {"stdout": "took"}, "axes": {"threads": [2, 4]}}
    before = study.configure({"w": entry}, protocol={"processes": 2}).measure()
    assert not before[0].keys() & {*OF_SCALING}

    def listings():
        loaded = study.load()
        return [listing_text(loaded, evidence_of(loaded).today, t) for t in (None, "cpu")]

    unscaled = listings()
    study.configure({"w": entry | {"scaling": {"axis": "threads"}}}, protocol={"processes": 2})
    assert [row["id"] for row in study.rows()] == [row["id"] for row in before]
    for old, new in zip(unscaled, listings(), strict=True):
        table = as_csv(summary_of(read_listing(study.load(), new)))
        last = by(list(csv.DictReader(io.StringIO(table))), "threads")["4"]
        assert old != new and float(last["speedup"]) == pytest.approx(1.5)
        assert is_table(study.write("table.csv", table))

    bundle = study.root / "bundle.zip"
    write_bundle(study.load(), bundle)
    assert pb.load_results(bundle)["efficiency"].tolist() == pytest.approx([1, 0.75])
    assert b"efficiency_high" in zipfile.ZipFile(bundle).read("data/results/summary.csv")


def test_weak_study_whose_time_falls_did_not_grow(made):
    made.configure("weak", axes={"threads": [1, 2, 4]}).series({1: 100, 2: 90, 4: 50})
    assert column(made, "efficiency") == [1, pytest.approx(100 / 90, rel=0.02), None]


def test_result_from_before_scaling_was_added_is_marked_if_it_lacked_cores(made):
    made.configure(axes={"threads": [1, 8192]}).series({1: 100, 8192: 50})
    details = [row["details"] for row in as_dicts(summary_of(made.lines))]
    assert details == [None, "oversubscribed=8192 threads on 4096 cores"]
