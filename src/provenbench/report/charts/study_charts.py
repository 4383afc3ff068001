"""Decides which charts a study's results make: which go into which panel, along which axis.

Most figures follow from the axes. A suite may design other figures, and a case's parts get one.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from provenbench.analysis.compare.apart import NOT_TOGETHER
from provenbench.analysis.compare.rankings import TARGET
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.points import Point, grouped, points_of
from provenbench.files.layout import CONFIG, slug
from provenbench.model.axes import as_text
from provenbench.model.errors import warn_once
from provenbench.model.medians import is_part
from provenbench.records.evidence import Line
from provenbench.report.charts.chart import Chart, Form
from provenbench.report.charts.data import (
    Datum,
    Measure,
    coordinates,
    datum_of,
    label_of,
    speed_ups,
    varying,
)
from provenbench.report.charts.figure_plan import MOST_BARS, MOST_PANELS, FigurePlan, PanelPlan
from provenbench.report.charts.rooflines import rooflines
from provenbench.report.charts.scales import COLOURS, Palette
from provenbench.report.charts.scaling_charts import plan_scaling
from provenbench.report.text.context import with_stacks
from provenbench.report.text.terminal import printable
from provenbench.report.workload_results import WorkloadResults, alike, workload_results
from provenbench.study.cases import COMPARATOR_AXIS, with_short_hashes
from provenbench.study.figures import MEASURES, SPEED_UP, FigureEntry, baseline_axes
from provenbench.study.loading import Study
from provenbench.workloads.presentation import PLACEMENTS, Placement

MANY_CASES = 6
"""A workload with this many cases also gets a chart of its speed-ups, which comes first."""
LEAST_POINTS = 3
"""Fewer sizes, or commits, are drawn as bars."""
_MAX_BARS_BEFORE_SPLIT = 24
_MAX_SPLIT_PANELS = 6
_PART = "part"


def charts_of(
    today: Iterable[Line], study: Study | None = None, summary: pd.DataFrame | None = None
) -> list[Chart]:
    """Return a chart for each file of `results/figures`. `summary` is as in `points_of`."""
    return study_charts(workload_results(points_of(today, summary), study), Palette())


def study_charts(workloads: Sequence[WorkloadResults], palette: Palette) -> list[Chart]:
    current = [p for results in workloads for p in results.points if p.row.evidence == "current"]
    charts = [chart for results in workloads for chart in workload_charts(results, palette)]
    seen, named = collections.Counter[str](), []
    for chart in (*charts, *rooflines(current, palette)):
        seen[chart.name] += 1
        suffix = f"+{seen[chart.name]}" if seen[chart.name] > 1 else ""
        named.append(replace(chart, name=chart.name + suffix))
    return named


def workload_charts(results: WorkloadResults, palette: Palette) -> list[Chart]:
    """Return the charts that the config asks for, or else those that suit the axes."""
    wholes = [point for point in results.points if not is_part(point.row.metric)]
    if results.figures:
        plans = [_configured_plan(results, wholes, figure) for figure in results.figures]
    else:
        plain = [point for point in wholes if not _placement_of(point)]
        plans = [*_usual_plans(results, plain), *_plan_designed_figures(wholes)]
    plans.append(_plan_parts([p for p in results.points if is_part(p.row.metric)]))
    return [chart for plan in plans if plan for chart in plan.charts(palette)]


def _usual_column(results: WorkloadResults, points: Sequence[Point]) -> str:
    """Choose the column to draw: the throughput if all results have it in the same unit."""
    if results.clock == "device":
        return "device_median"
    rates = {point.row.throughput_unit for point in points if point.row.median is not None}
    has_commits = any(p.row.revision and p.row.revision.axis in results.axes for p in points)
    return "throughput" if len(rates) == 1 and None not in rates and not has_commits else "median"


def _usual_plans(results: WorkloadResults, points: list[Point]) -> Iterator[FigurePlan]:
    for number, (metric, curves) in enumerate(results.curves.items()):
        plan = plan_scaling(curves, FigureEntry())
        yield replace(plan, name=f"{plan.name}+{slug(metric)}+scaling") if number else plan
    groups = alike(points)
    for group in groups:
        plan = _plan_measure(results, group, _usual_column(results, group), FigureEntry())
        measure = plan.panels[0].measure
        if groups[1:] or results.curves:
            part = measure.unit if measure.column == "throughput" else group[0].row.metric
            name = f"{plan.name}+{slug(part.replace('/', '-per-'))}"
            plan = replace(plan, name=name, title=f"{plan.title}: {part}")
        if plan.hue and plan.hue[0] in results.axes and _has_many_cases(plan):
            figure = FigureEntry(hue=plan.hue[0])
            if ratios := _plan_speed_ups(results, group, results.clock, figure):
                name, title = f"{plan.name}+{SPEED_UP}", f"{plan.title}: {SPEED_UP}"
                yield replace(ratios, name=name, title=title)
        yield plan


def _has_many_cases(plan: FigurePlan) -> bool:
    listed = (panel for panel in plan.panels if panel.form in ("bars", "ranks"))
    counts = (len({label_of(datum.at, panel.x) for datum in panel.data}) for panel in listed)
    return max(counts, default=0) >= MANY_CASES or len(plan.panels) > MOST_PANELS


def _configured_plan(
    results: WorkloadResults, points: list[Point], figure: FigureEntry
) -> FigurePlan | None:
    is_metric = figure.measure and figure.measure not in MEASURES
    groups = alike(p for p in points if not is_metric or p.row.metric == figure.measure)
    if not groups:
        return None
    group, notes = groups[0], []
    if figure.measure in ("median", "device_median") or is_metric:  # these suit every throughput
        group = [p for p in points if p.row.metric == group[0].row.metric]
    if results.shows_scaling(figure) and (not is_metric or figure.measure in results.curves):
        curves = results.curves.get(figure.measure or "") or next(iter(results.curves.values()))
        if figure.baseline:
            curves = [curve.over(float(figure.baseline)) for curve in curves]
        return replace(plan_scaling(curves, figure), for_paper=True)
    if figure.baseline or figure.measure == SPEED_UP:
        clock: ClockName = "device" if figure.measure == "device_median" else "wall"
        ratios = _plan_speed_ups(results, group, clock, figure)
        return replace(ratios or _plan_without_speed_ups(results, group, figure), for_paper=True)
    if others := sum(p.row.metric == group[0].row.metric for p in points) - len(group):
        notes.append(f"{others:,} more have another unit of throughput, and are not drawn.")
    column = "median" if is_metric else figure.measure
    plan = _plan_measure(results, group, column or _usual_column(results, group), figure)
    return replace(plan, notes=notes, for_paper=True)


def _plan_measure(
    results: WorkloadResults, points: list[Point], column: str, figure: FigureEntry
) -> FigurePlan:
    measure = Measure.for_column(column, next(p.row for p in points if p.row.median is not None))
    return _plan_by_roles(results, [datum_of(point, column) for point in points], measure, figure)


def _plan_speed_ups(
    results: WorkloadResults, points: list[Point], clock: ClockName, figure: FigureEntry
) -> FigurePlan | None:
    """Plan the speed-ups of one metric's results, if any of them has a baseline."""
    # They are along the baseline's axis, or else along the first axis that has any rankings.
    axes = (
        [results.baseline_axis(figure)] if figure.baseline else baseline_axes(figure, results.axes)
    )
    along = (results.along(axis, clock) for axis in filter(None, axes))
    matching = ([r for r in each if r.example.row.metric == points[0].row.metric] for each in along)
    if not (rankings := next(filter(None, matching), None)):
        return None
    axis, baseline = rankings[0].axis, results.baseline_of(figure) or rankings[0].baseline
    ids = {point.row.id for point in points}
    ratios = [datum for datum in speed_ups(rankings, baseline) if datum.point.row.id in ids]
    if not ratios:
        return None
    name, drawn = with_short_hashes(baseline), {datum.point.row.id for datum in ratios}
    undrawn = (point for point in points if point.row.id not in drawn and not point.repeats_others)
    rest = (datum_of(point, "median") for point in undrawn)
    others = [datum for datum in rest if label_of(datum.at, [axis]) != name]
    failed = [datum for datum in others if datum.value is None]
    cases = (case for ranking in rankings for case in ranking.cases if baseline in case)
    base_points = [case[baseline] for case in cases if case[baseline].row.id in ids]
    bases = [point.row for point in base_points]

    if axis == TARGET:
        name = with_stacks({name: bases, "": [datum.point.row for datum in ratios]})[0]
    else:
        name = label_of(bases[0].axes, [axis], named=True)
    label = f"{SPEED_UP} over {name}" + (", by device time" if clock == "device" else "")
    measure = Measure(SPEED_UP, label, "", "higher", clock == "device")
    if axis == figure.x:  # each line passes through its baseline
        ratios = [Datum(point, coordinates(point), 1, 1, 1) for point in base_points] + ratios
    else:
        figure = figure.model_copy(update={"hue": axis})
    plan = _plan_by_roles(results, ratios + failed, measure, figure)
    left_out = len(others) - len(failed)
    note = f"{left_out:,} more have no comparable result of the baseline, and are not drawn."
    notes = [note] if left_out else []
    rivals = (rival for r in rankings if baseline in r.examples for rival in r.over(baseline))
    apart = [r.comparator for r in rivals if any(case.point.row.id in ids for case in r.apart)]
    if apart:
        sides = listed([name, *map(with_short_hashes, dict.fromkeys(apart))])
        notes.append(f"Results of {sides} were {NOT_TOGETHER}.")
    return replace(plan, notes=notes, baselines=bases)


def _plan_without_speed_ups(
    results: WorkloadResults, points: list[Point], figure: FigureEntry
) -> FigurePlan:
    """Plan a figure that has no values and says why, so that no other measure stands in."""
    if not figure.baseline:
        why = "no two results of equal work can be compared"
    elif results.baseline_axis(figure):
        why = f"the baseline `{figure.baseline}` failed, or shares no case of equal work"
    else:
        why = f"the baseline `{figure.baseline}` names nothing that has a result"
    place = f"{CONFIG}: workloads.{results.name}.figures"
    warn_once(printable(f"warning: {place}: no speed-up is drawn: {why}"))
    data = [Datum(point, coordinates(point), None) for point in points]
    plan = _plan_by_roles(results, data, Measure(SPEED_UP, SPEED_UP, "", "higher"), figure)
    title = f"{figure.title or plan.title}: no speed-up, since {why}"
    return replace(plan, figure=figure.model_copy(update={"title": title}))


def _plan_by_roles(
    results: WorkloadResults, data: list[Datum], measure: Measure, figure: FigureEntry
) -> FigurePlan:
    data = _told_apart(data)
    form, x, hue, col = _roles_of(data, results.axes, figure)
    # With the target first, the panels of one machine stand together.
    col = sorted(col, key=lambda axis: axis != TARGET)
    groups = grouped(data, lambda datum: label_of(datum.at, col, named=True))
    if form == "bars" and x and max(map(len, groups.values())) > MOST_BARS:
        form = "ranks"
    panels = [PanelPlan(title, form, x, group, measure) for title, group in groups.items()]
    plan = FigurePlan(slug(results.name), results.name, hue, panels, figure)
    return replace(plan, shares_scale=form != "trend")  # or a step of 5% would not show


def _roles_of(
    data: Sequence[Datum], compared: Sequence[str], figure: FigureEntry
) -> tuple[Form, list[str], list[str], list[str]]:
    """Return the form, and the axes that run along a chart, differ by colour and by panel.

    Every axis that varies gets a role. The choices in `figure` come before the defaults.
    """
    taken = figure.x, figure.hue, figure.col
    free = [axis for axis in varying([datum.at for datum in data]) if axis not in taken]
    along = figure.x or next((axis for axis in free if _is_commits(data, axis)), None)
    hue = figure.hue or next((a for a in compared if a in free and a != along), None)
    along = along or _size_axis(data, [axis for axis in free if axis != hue], free, taken)
    free = [axis for axis in free if axis not in (along, hue)]
    form: Form = "bars"
    if along and _is_commits(data, along):
        form = "trend"
    elif along and _is_numeric(data, along) and _count(data, [along]) > 1:
        form = "lines"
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
        return "bars", [], hues, x + col  # each bar is named, since colours repeat
    return form, x, hues, col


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


def _placement_of(point: Point) -> Placement | None:
    return next(filter(None, (hook(point.row.axes) for hook in PLACEMENTS)), None)


def _plan_designed_figures(points: Sequence[Point]) -> Iterator[FigurePlan]:
    """Lay out the figures that a workload designs itself."""
    placed = ((datum_of(p, "throughput"), spot) for p in points if (spot := _placement_of(p)))
    for words, in_figure in grouped(placed, lambda pair: pair[1].figure).items():
        data, first = [datum for datum, _ in in_figure], in_figure[0][1]
        if not any(datum.value for datum in data):
            continue
        extra = [a for a in varying([datum.at for datum in data]) if a not in first.own_axes]
        panels = []
        for pairs in grouped(in_figure, lambda pair: pair[1].panel).values():
            place, drawn = pairs[0][1], [datum for datum, _ in pairs]
            x = [axis for axis in varying([datum.at for datum in drawn]) if axis in place.variables]
            form: Form = "lines" if len(x) == 1 and x[0] in place.sizes else "bars"
            measure = Measure("throughput", "throughput", place.unit, "higher")
            panels.append(PanelPlan(place.panel, form, x or place.variables[:1], drawn, measure))
        workload = points[0].row.workload
        name, title = "+".join((slug(workload), *words)), f"{workload}: {', '.join(words)}"
        hue = list(dict.fromkeys([COMPARATOR_AXIS, *extra]))
        yield FigurePlan(name, title, hue, panels, across=first.across, for_paper=True)


def _plan_parts(points: Sequence[Point]) -> FigurePlan | None:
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
    name, title = f"{slug(row.workload)}+parts", f"{row.workload}: its parts"
    return FigurePlan(name, title, [], panels, shares_scale=False)


def _as_part(datum: Datum) -> Datum:
    row = datum.point.row
    facts = ", ".join(as_text(v) if n == "ran_on" else f"{n} {v}" for n, v in row.details.items())
    name = row.metric.partition(":")[2] + (f" ({facts})" if facts else "")
    return datum._replace(at={**datum.at, _PART: name})


def _told_apart(data: list[Datum]) -> list[Datum]:
    """Add the record's id to the coordinates, if some are equal, as two imports' can be."""
    axes = varying([datum.at for datum in data])
    if len({label_of(datum.at, axes) for datum in data}) == len(data):
        return data
    return [r._replace(at={**r.at, "id": str(r.point.row.id)[:6]}) for r in data]
