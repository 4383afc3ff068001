"""A chart for each case that was measured on several dates."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from provenbench.analysis.changes import changes_along
from provenbench.analysis.points import Point, grouped
from provenbench.model.numerals import rounded
from provenbench.records.record import age_order
from provenbench.report.charts.chart import COLOURS, Chart, Mark, Panel, Series
from provenbench.report.charts.data import case_label
from provenbench.report.charts.panels import StepLabel, result_key
from provenbench.report.charts.scales import named_scale, value_scale

MOST_CHARTS = 240
_MOST_DATES = 6


def history_charts(points: Iterable[Point]) -> list[Chart]:
    """Return the charts of the cases that moved most."""
    dated = (point for point in points if point.row.date and point.row.evidence != "excluded")
    ordered = sorted(dated, key=lambda point: age_order(point.record))
    cases = grouped(ordered, lambda point: (point.entry.target, point.case, point.kind)).values()
    series = [runs for runs in cases if len({p.row.date for p in runs}) > 1 and _movement(runs)]
    return list(map(_chart, sorted(series, key=_movement, reverse=True)[:MOST_CHARTS]))


def _movement(runs: Sequence[Point]) -> float:
    medians = [point.median for point in runs if point.median > 0]
    return max(medians) / min(medians) if medians else 0


def _system_changes(runs: Sequence[Point]) -> Iterator[StepLabel]:
    for place, (before, after) in enumerate(itertools.pairwise(point.row for point in runs)):
        for name in ("device", "driver"):
            if (old := getattr(before, name)) != (new := getattr(after, name)):
                yield StepLabel(place + 0.5, name, f"{str(after.date)[:10]}: {name} {old} → {new}")


def _level_changes(runs: Sequence[Point]) -> Iterator[StepLabel]:
    swept = (point for point in runs if point.record.is_swept)
    for change in changes_along(swept, along_commits=False):
        start, end = (str(point.row.date)[:10] for point in (change.before, change.after))
        label, place = f"×{rounded(change.ratio)}", runs.index(change.after)
        if change.kind == "step":
            yield StepLabel(place - 0.5, label, f"{end}: a step of {label}")
        else:
            yield StepLabel(place, f"{label} drift", f"{start} to {end}: a drift of {label}")


def _chart(runs: Sequence[Point]) -> Chart:
    rows = [point.row for point in runs]
    marks = [
        Mark(
            0,
            place,
            row.median,
            row.ci_low,
            row.ci_high,
            row.status,
            row.evidence != "current",
            result_key(row),
        )
        for place, row in enumerate(rows)
    ]
    events = sorted([*_system_changes(runs), *_level_changes(runs)])
    x = named_scale("", [str(row.date)[:10] for row in rows])
    x = x._replace(ticks=x.ticks[:: 1 + len(rows) // _MOST_DATES])
    last = rows[-1]
    y = value_scale(
        last.unit or "", [v for mark in marks for v in mark[2:5] if v is not None], log=False
    )
    return Chart(
        name="",
        workload=last.workload,
        title=" ".join(filter(None, (last.workload, case_label(last), "on", last.target))),
        subtitle=f"{last.metric}, {last.better or 'neither'} is better",
        has_legend=False,
        series=[Series(last.target, COLOURS[0], 0)],
        panels=[Panel("", "trend", x, y, marks, [event[:2] for event in events], [])],
        footer=[event.sentence for event in events],
    )
