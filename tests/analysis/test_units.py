"""Results in units that convert are one series, one comparison and one figure."""

import pytest
from invented import Inventor

from provenbench.analysis.compare.comparison import compare
from provenbench.analysis.compare.rankings import TARGET, rankings_along
from provenbench.analysis.compare.selections import selection_of
from provenbench.analysis.history import changes_in
from provenbench.analysis.points import points_of, stored_points
from provenbench.formats.reading import read_file
from provenbench.records.evidence import Entry, Evidence
from provenbench.records.record import Metric
from provenbench.report.page.data import history_charts
from provenbench.study.config import Import

DOUBLED = [
    ("800,ns", "1.6,us", True),
    ("0.5,s", "1000,ms", True),
    ("512,KiB", "1,MiB", None),
    ("700,MB/s", "1.4,GB/s", False),
    ("600,GFLOP/s", "1.2,TFLOP/s", False),
    ("900,ops/s", "1.8,kops/s", False),
]


def imported(folder, text):
    (folder / "w.csv").write_text(text)
    records, _ = read_file(folder, Import(file="w.csv"))
    return [Entry(record, record.target, "historical") for record in records]


def daily(folder, *cells):
    rows = (f"box,2026-03-0{day},{cell}\n" for day, cell in enumerate(cells, 1))
    return imported(folder, "target,date,value,unit\n" + "".join(rows))


def compared(entries, a, b):
    return compare(*(selection_of(word, Evidence([], entries)) for word in (a, b)))


@pytest.mark.parametrize(("before", "after", "worse"), DOUBLED)
def test_a_series_and_a_comparison_span_a_change_of_unit(tmp_path, before, after, worse):
    entries = daily(tmp_path, *[before] * 3, *[after] * 3)
    (change,) = (change.for_json() for change in changes_in(points_of(entries)))
    assert (change["at"], change["worse"]) == ("2026-03-04", worse)
    assert change["ratio"] == pytest.approx(2)
    (chart,) = history_charts(points_of(entries))
    new = float(after.split(",")[0])
    assert [mark[2] for mark in chart.panels[0].marks] == pytest.approx([new / 2] * 3 + [new] * 3)

    (row,) = (c.for_json() for c in compared(entries, "box@2026-03-03", "box@2026-03-04"))
    old, unit = before.split(",")
    assert row["unit"] == unit and row["verdict"] != "incomparable"
    figures = [row[name] for name in ("median_a", "median_b", "ratio")]
    assert figures == pytest.approx([float(old), 2 * float(old), 2])
    stored = [f"{point.median:g},{point.row.unit}" for point in stored_points(entries)]
    assert stored == [before] * 3 + [after] * 3


def test_units_that_do_not_convert_stay_apart(tmp_path):
    entries = daily(tmp_path, "800,Mb/s", "800,Mb/s", "1.6,GB/s", "1.6,GB/s")
    assert not list(changes_in(points_of(entries)))
    entries = imported(tmp_path, "target,value,unit\na,800,Mb/s\nb,1.6,GB/s\n")
    assert [c.outcome.verdict for c in compared(entries, "a", "b")] == ["incomparable"] * 2


def test_one_quantity_in_two_columns_stays_two_metrics(tmp_path):
    entries = imported(tmp_path, "target,MB/s,GB/s\na,1000,1\nb,2000,2\n")
    assert [point.median for point in points_of(entries)] == [1000, 1, 2000, 2]
    assert [c.outcome.ratio for c in compared(entries, "a", "b")] == [2, 2]


def test_measured_results_are_ranked_and_paired_in_one_unit(real_record):
    made, time = Inventor(real_record), real_record.metrics["time"]
    in_us = {"metrics": {"time": Metric(unit="us", better="lower", method=time.method)}}
    made.add("a", "w", [1.0, 1.01, 0.99], process={"device_ms": [0.5]})
    made.add("b", "w", [2000, 2020, 1980], more=in_us)
    (ranking,) = rankings_along(TARGET, points_of(made.entries))
    assert ranking.lead().comparator == "a" and ranking.lead().mean.ratio == pytest.approx(2)
    (result,) = compared(made.entries, "b", "a")
    assert result.outcome.verdict == "better" and result.outcome.ratio == pytest.approx(0.5)
    assert result.b.samples == [[1000], [1010], [990]] and result.b.row.device_median == 500
