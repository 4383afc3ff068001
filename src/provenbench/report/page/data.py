"""The data that the page's scripts draw from. Rows are listed once, and named by their index."""

from typing import Any

from provenbench.analysis.ceilings import ceilings_of, shares_of
from provenbench.analysis.contests import contests_of
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.ratios import THRESHOLD
from provenbench.analysis.rows import Row
from provenbench.records.record import age_order
from provenbench.report.chart import Chart
from provenbench.report.contents import Contents
from provenbench.report.footers import claims

_BINS = 20
_COLUMNS = (
    *("workload", "case", "target", "metric", "status", "reason", "evidence", "median", "p95"),
    *("min", "se", "ci_low", "ci_high", "unit", "better", "device_median", "throughput"),
    *("throughput_unit", "processes", "reported", "error_over_bound", "details", "cache", "device"),
    *("driver", "date", "id", "label"),
)


def page_data(contents: Contents) -> dict[str, Any]:
    rows = [point.row for point in contents.points] + contents.gaps
    places = {id(row): index for index, row in enumerate(rows)}

    def at(row: Row) -> int:
        return places[id(row)]

    def chart_data(chart: Chart) -> dict[str, Any]:
        def panel(title: str) -> list[object]:
            along, unit = chart.axes_of(title)
            series = [
                [label, [[at(r), r.get(along or ""), *(chart.extent(r) or [])] for r in line]]
                for label, line in chart.panels[title].items()
            ]
            return [title, series, along, unit]

        # Lists, since a script's objects put names that are numbers first.
        panels = list(map(panel, chart.panels))
        about = {name: getattr(chart, name) for name in ("title", "unit", "better", "along")}
        return about | {"panels": panels, "claims": claims(chart.rows)}

    dated = (p for p in contents.points if p.row["date"] and p.entry.evidence != "excluded")
    ordered = sorted(dated, key=lambda point: age_order(point.record))
    histories = grouped(
        ordered, lambda point: (point.entry.target, point.case, point.kind)
    ).values()
    repeats = grouped(contents.repeats, lambda point: (point.entry.target, point.case)).values()
    current = contents.of_class("current")
    data = {
        "columns": _COLUMNS,
        "rows": [[row[name] for name in _COLUMNS] for row in rows],
        "spreads": list(map(_spread, contents.points)),
        "sections": [
            {"rows": list(map(at, section.rows)), "charts": list(map(chart_data, section.charts))}
            for section in contents.sections
        ],
        "contests": [
            [contest.title, [[[n, at(p.row)] for n, p in case.items()] for case in contest.cases]]
            for contest in contests_of(contents.latest)
        ],
        "ceilings": [
            [target, [[name, at(probe.row)] for name, probe in probes.items()]]
            for target, probes in ceilings_of(current).items()
        ],
        "shares": [[at(s.point.row), at(s.probe.row), s.share] for s in shares_of(current)],
        "intensities": [
            [at(p.row), p.record.about["flops"] / p.record.about["bytes"]]
            for p in current
            if p.row["throughput_unit"] == "GFLOP/s"
            and p.record.about.get("bytes")
            and ran_on_its_target(p)
        ],
        "threshold": THRESHOLD,
        "repeats": [[at(point.row) for point in runs] for runs in repeats],
        "histories": [
            [at(p.row) for p in runs]
            for runs in histories
            if len({p.row["date"] for p in runs}) > 1
        ],
        "value": contents.value_for_money,
    }
    return dict(_shortened(data))


def _spread(point: Point) -> list[Any] | None:
    """The range of the samples, how many fall in each bin of it, and the processes' medians."""
    samples = [v for p in point.record.processes for v in p.samples[point.row["metric"]]]
    if len(samples) < 2:
        return None
    # One stalled call must not squeeze the rest into a bin: the last bin takes the tail.
    low = min(samples)
    high = min(max(samples), max(*point.medians, 2 * point.row["p95"] - low))
    counts = [0] * _BINS
    for value in samples:
        counts[min(_BINS - 1, int((value - low) / ((high - low) or 1) * _BINS))] += 1
    return [low, high, counts, point.medians]


def _shortened(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if isinstance(value, dict):
        return {name: _shortened(item) for name, item in value.items()}
    return list(map(_shortened, value)) if isinstance(value, list) else value
