"""Plans a workload's figures: which results go into which panel, along which axis.

Most figures follow from the axes. A suite may design other figures, and a case's parts get one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from provenbench.analysis.compare.rankings import TARGET, Ranking
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.points import Point, grouped
from provenbench.files.layout import slug
from provenbench.model.axes import as_text
from provenbench.report.charts.chart import COLOURS, Form
from provenbench.report.charts.data import (
    Datum,
    Measure,
    datum_of,
    label_of,
    measure_of,
    speed_ups,
    told_apart,
    varying,
)
from provenbench.report.charts.figure_plan import FigurePlan
from provenbench.report.charts.panels import MOST_BARS, PanelPlan
from provenbench.report.workload_results import WorkloadResults
from provenbench.study.cases import COMPARATOR_AXIS, with_short_hashes
from provenbench.study.figures import SPEED_UP, FigureEntry
from provenbench.workloads.presentation import PLACEMENTS, Placement

LEAST_POINTS = 3
"""Fewer sizes, or commits, are drawn as bars."""
_MAX_BARS_BEFORE_SPLIT = 24
_MAX_SPLIT_PANELS = 6
_PART = "part"


def plan_measure(
    results: WorkloadResults, points: list[Point], column: str, figure: FigureEntry
) -> FigurePlan:
    measure = measure_of(column, next(p.row for p in points if p.row.median is not None))
    return _plan_by_roles(results, [datum_of(point, column) for point in points], measure, figure)


def plan_speed_ups(
    results: WorkloadResults, points: list[Point], clock: ClockName, figure: FigureEntry
) -> FigurePlan | None:
    """Plan the speed-ups of one metric's results, if any of them has a baseline."""
    if not (rankings := _rankings_for(results, points[0].row.metric, clock, figure)):
        return None
    axis, baseline = rankings[0].axis, results.baseline_of(figure) or rankings[0].baseline
    ids = {point.row.id for point in points}
    ratios = [datum for datum in speed_ups(rankings, baseline) if datum.point.row.id in ids]
    if not ratios:
        return None
    name, drawn = with_short_hashes(baseline), {datum.point.row.id for datum in ratios}
    rest = (
        datum_of(point, "median")
        for point in points
        if point.row.id not in drawn and not point.repeats_others
    )
    others = [datum for datum in rest if label_of(datum.at, [axis]) != name]
    failed = [datum for datum in others if datum.value is None]

    label = f"{SPEED_UP} over {name}" + (", by device time" if clock == "device" else "")
    measure = Measure(SPEED_UP, label, "", "higher", clock == "device")
    plan = _plan_by_roles(
        results, ratios + failed, measure, figure.model_copy(update={"hue": axis})
    )
    cases = (case for ranking in rankings for case in ranking.cases if baseline in case)
    bases = [case[baseline].row for case in cases if case[baseline].row.id in ids]
    left_out = len(others) - len(failed)
    note = f"{left_out:,} more have no comparable result of the baseline, and are not drawn."
    return replace(plan, notes=[note] if left_out else [], baselines=bases)


def _rankings_for(
    results: WorkloadResults, metric: str, clock: ClockName, figure: FigureEntry
) -> list[Ranking]:
    """Return the rankings along the figure's `hue`, or along the first free axis that has any."""
    free = [axis for axis in results.axes if axis not in (figure.x, figure.col)]
    for axis in [figure.hue] if figure.hue else free:
        if rankings := [r for r in results.along(axis, clock) if r.example.row.metric == metric]:
            return rankings
    return []


def _plan_by_roles(
    results: WorkloadResults, data: list[Datum], measure: Measure, figure: FigureEntry
) -> FigurePlan:
    data = told_apart(data)
    roles = _roles_of(data, results.axes, figure)
    # With the target first, the panels of one machine stand together.
    col = sorted(roles.col, key=lambda axis: axis != TARGET)
    groups = grouped(data, lambda datum: label_of(datum.at, col, named=True))
    is_crowded = roles.form == "bars" and max(map(len, groups.values())) > MOST_BARS and roles.x
    form = "ranks" if is_crowded else roles.form
    panels = [PanelPlan(title, form, roles.x, group, measure) for title, group in groups.items()]
    plan = FigurePlan(slug(results.name), results.name, roles.hue, panels, figure)
    return replace(plan, shares_scale=form != "trend")  # or a step of 5% would not show


class _Roles(NamedTuple):
    """Which axes run along a chart, which differ by colour, and which by panel."""

    form: Form
    x: list[str]
    hue: list[str]
    col: list[str]


def _roles_of(data: Sequence[Datum], compared: Sequence[str], figure: FigureEntry) -> _Roles:
    """Give a role to every axis that varies. The choices in `figure` come before the defaults."""
    taken = figure.x, figure.hue, figure.col
    free = [axis for axis in varying([datum.at for datum in data]) if axis not in taken]
    along = figure.x or next((axis for axis in free if _is_commits(data, axis)), None)
    hue = figure.hue or next((a for a in compared if a in free and a != along), None)
    along = along or _size_axis(data, [axis for axis in free if axis != hue], free, taken)
    free = [axis for axis in free if axis not in (along, hue)]
    form = _form(data, along)
    if not hue and form == "lines" and free and _count(data, free[-1:]) <= len(COLOURS):
        hue = free.pop()

    x, hues, col = ([axis] if axis else [] for axis in (along, hue, figure.col))
    if figure.col:
        (x if form == "bars" else hues).extend(free)
    elif along:
        col = free
    else:
        x, col = [a for a in free if a != TARGET], [a for a in free if a == TARGET]
    if len(x) > 1 and not figure.col and len(data) > _MAX_BARS_BEFORE_SPLIT * _count(data, col):
        fewest = min(x, key=lambda axis: _count(data, [axis]))
        if _count(data, [*col, fewest]) <= _MAX_SPLIT_PANELS:
            x, col = [axis for axis in x if axis != fewest], [*col, fewest]
    if _count(data, hues) > len(COLOURS) and not figure.hue:
        return _Roles("bars", [], hues, x + col)  # each bar is named, since colours repeat
    return _Roles(form, x, hues, col)


def _form(data: Sequence[Datum], along: str | None) -> Form:
    if along and _is_commits(data, along):
        return "trend"
    is_size = along and _is_numeric(data, along) and _count(data, [along]) > 1
    return "lines" if is_size else "bars"


def _size_axis(
    data: Sequence[Datum], axes: list[str], free: list[str], taken: Sequence[str | None]
) -> str | None:
    """Find the numeric axis that gives the longest lines, if they are long enough."""

    def length(axis: str) -> float:
        others = [name for name in (*free, *taken) if name and name != axis]
        return len(data) / _count(data, others)

    longest = max((a for a in axes if _is_numeric(data, a)), key=length, default=None)
    return longest if longest and length(longest) > LEAST_POINTS - 1 else None


def _is_numeric(data: Sequence[Datum], axis: str) -> bool:
    return all(type(datum.at.get(axis)) in (int, float) for datum in data)


def _is_commits(data: Sequence[Datum], axis: str) -> bool:
    revisions = [datum.point.row.revision for datum in data]
    if not all(revision and revision.axis == axis for revision in revisions):
        return False
    return len({revision.commit for revision in revisions if revision}) >= LEAST_POINTS


def _count(data: Sequence[Datum], axes: Sequence[str]) -> int:
    return len(grouped(data, lambda datum: label_of(datum.at, axes)))


def placement_of(point: Point) -> Placement | None:
    return next(filter(None, (hook(point.row.axes) for hook in PLACEMENTS)), None)


def plan_designed_figures(points: Sequence[Point]) -> Iterator[FigurePlan]:
    """Lay out the figures that a workload designs itself."""
    placed = ((datum_of(p, "throughput"), place) for p in points if (place := placement_of(p)))
    for words, in_figure in grouped(placed, lambda pair: pair[1].figure).items():
        data, first = [datum for datum, _ in in_figure], in_figure[0][1]
        if not any(datum.value for datum in data):
            continue
        extra = [a for a in varying([datum.at for datum in data]) if a not in first.own_axes]
        groups = grouped(in_figure, lambda pair: pair[1].panel).values()
        panels = [_plan_designed_panel(pairs[0][1], [d for d, _ in pairs]) for pairs in groups]
        workload = points[0].row.workload
        name, title = "+".join((slug(workload), *words)), f"{workload}: {', '.join(words)}"
        hue = list(dict.fromkeys([COMPARATOR_AXIS, *extra]))
        yield FigurePlan(name, title, hue, panels, across=first.across, for_paper=True)


def _plan_designed_panel(place: Placement, data: list[Datum]) -> PanelPlan:
    x = [axis for axis in varying([datum.at for datum in data]) if axis in place.variables]
    is_line = len(x) == 1 and x[0] in place.sizes
    measure = Measure("throughput", "throughput", place.unit, "higher")
    form: Form = "lines" if is_line else "bars"
    return PanelPlan(place.panel, form, x or place.variables[:1], data, measure)


def plan_parts(points: Sequence[Point]) -> FigurePlan | None:
    """Give each case on each target a panel, with a bar for each of its parts."""
    if not points:
        return None
    data = [datum_of(point, "median") for point in points]
    axes, row = varying([datum.at for datum in data]), points[0].row
    measure = Measure("median", "time", row.unit or "", "lower")
    panels = [
        PanelPlan(title, "bars", [_PART], list(map(_as_part, parts)), measure)
        for title, parts in grouped(data, lambda d: label_of(d.at, axes, named=True)).items()
    ]
    return FigurePlan(
        f"{slug(row.workload)}+parts", f"{row.workload}: its parts", [], panels, shares_scale=False
    )


def _as_part(datum: Datum) -> Datum:
    row = datum.point.row
    facts = ", ".join(as_text(v) if n == "ran_on" else f"{n} {v}" for n, v in row.details.items())
    name = row.metric.partition(":")[2] + (f" ({facts})" if facts else "")
    return datum._replace(at={**datum.at, _PART: name})
