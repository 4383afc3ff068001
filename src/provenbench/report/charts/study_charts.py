"""Decides which charts a study's results make."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from provenbench.analysis.intervals import ClockName
from provenbench.analysis.points import Point, points_of
from provenbench.files.layout import slug
from provenbench.model.medians import is_part
from provenbench.records.evidence import Entry, Line
from provenbench.report.charts.chart import Chart, Palette
from provenbench.report.charts.data import label_of
from provenbench.report.charts.figure_plan import MOST_PANELS, FigurePlan
from provenbench.report.charts.planner import (
    placement_of,
    plan_designed_figures,
    plan_measure,
    plan_parts,
    plan_speed_ups,
)
from provenbench.report.charts.rooflines import rooflines
from provenbench.report.workload_results import WorkloadResults, alike, workload_results
from provenbench.study.figures import MEASURES, SPEED_UP, FigureEntry
from provenbench.study.loading import Study

MANY_CASES = 6
"""A workload with this many cases also gets a chart of its speed-ups, which comes first."""


def charts_of(today: Iterable[Line], study: Study | None = None) -> list[Chart]:
    """Return a chart for each file of `results/figures`."""
    return charts_of_points(points_of(line for line in today if isinstance(line, Entry)), study)


def charts_of_points(points: Iterable[Point], study: Study | None) -> list[Chart]:
    return study_charts(workload_results(points, study), Palette())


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
        plain = [point for point in wholes if not placement_of(point)]
        plans = [*_usual_plans(results, plain), *plan_designed_figures(wholes)]
    plans.append(plan_parts([p for p in results.points if is_part(p.row.metric)]))
    return [chart for plan in plans if plan for chart in plan.charts(palette)]


def _usual_column(results: WorkloadResults, points: Sequence[Point]) -> str:
    """Choose the column to draw: the throughput if all results have it in the same unit."""
    if results.clock == "device":
        return "device_median"
    rates = {point.row.throughput_unit for point in points if point.row.median is not None}
    has_commits = any(p.row.revision and p.row.revision.axis in results.axes for p in points)
    return "throughput" if len(rates) == 1 and None not in rates and not has_commits else "median"


def _usual_plans(results: WorkloadResults, points: list[Point]) -> Iterator[FigurePlan]:
    groups = alike(points)
    for group in groups:
        plan = plan_measure(results, group, _usual_column(results, group), FigureEntry())
        measure = plan.panels[0].measure
        if groups[1:]:
            part = measure.unit if measure.column == "throughput" else group[0].row.metric
            name = f"{plan.name}+{slug(part.replace('/', '-per-'))}"
            plan = replace(plan, name=name, title=f"{plan.title}: {part}")
        if plan.hue and plan.hue[0] in results.axes and _has_many_cases(plan):
            figure = FigureEntry(hue=plan.hue[0])
            if ratios := plan_speed_ups(results, group, results.clock, figure):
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
    figure = figure.model_copy(update={"hue": results.hue_of(figure)})
    if figure.baseline or figure.measure == SPEED_UP:
        clock: ClockName = "device" if figure.measure == "device_median" else "wall"
        if plan := plan_speed_ups(results, group, clock, figure):
            return replace(plan, for_paper=True)
        notes = ["There is no speed-up to draw: the baseline shares no case of equal work."]
    if others := sum(p.row.metric == group[0].row.metric for p in points) - len(group):
        notes.append(f"{others:,} more have another unit of throughput, and are not drawn.")
    column = "median" if is_metric else figure.measure
    if column in (None, SPEED_UP):
        column = _usual_column(results, group)
    plan = plan_measure(results, group, column or "median", figure)
    return replace(plan, notes=notes, for_paper=True)
