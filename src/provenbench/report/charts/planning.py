"""Plans the panels of a figure that follows from the axes: of a measure, or of speed-ups."""

from dataclasses import replace

from provenbench.analysis.compare.rankings import TARGET, Ranking
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.points import Point, grouped
from provenbench.files.layout import slug
from provenbench.report.charts.layouts import Layout
from provenbench.report.charts.panels import MOST_BARS, PanelPlan
from provenbench.report.charts.readings import (
    Measure,
    Reading,
    label_of,
    measure_of,
    read,
    speed_ups,
    told_apart,
)
from provenbench.report.charts.roles import roles_of
from provenbench.report.workload_results import WorkloadResults
from provenbench.study.cases import with_short_hashes
from provenbench.study.figures import SPEED_UP, FigureEntry


def measure_layout(
    results: WorkloadResults, points: list[Point], column: str, figure: FigureEntry
) -> Layout:
    measure = measure_of(column, next(p.row for p in points if p.row.median is not None))
    return _layout(results, [read(point, column) for point in points], measure, figure)


def speed_up_layout(
    results: WorkloadResults, points: list[Point], clock: ClockName, figure: FigureEntry
) -> Layout | None:
    """Plan the speed-ups of one metric's results, if any of them has a baseline."""
    if not (rankings := _rankings_for(results, points[0].row.metric, clock, figure)):
        return None
    axis, baseline = rankings[0].axis, results.baseline_of(figure) or rankings[0].baseline
    ids = {point.row.id for point in points}
    ratios = [reading for reading in speed_ups(rankings, baseline) if reading.point.row.id in ids]
    if not ratios:
        return None
    name, drawn = with_short_hashes(baseline), {reading.point.row.id for reading in ratios}
    rest = (
        read(point, "median")
        for point in points
        if point.row.id not in drawn and not point.repeats_others
    )
    others = [reading for reading in rest if label_of(reading.at, [axis]) != name]
    failed = [reading for reading in others if reading.value is None]

    label = f"{SPEED_UP} over {name}" + (", by device time" if clock == "device" else "")
    measure = Measure(SPEED_UP, label, "", "higher", clock == "device")
    layout = _layout(results, ratios + failed, measure, figure.model_copy(update={"hue": axis}))
    cases = (case for ranking in rankings for case in ranking.cases if baseline in case)
    bases = [case[baseline].row for case in cases if case[baseline].row.id in ids]
    left_out = len(others) - len(failed)
    note = f"{left_out:,} more have no comparable result of the baseline, and are not drawn."
    return replace(layout, notes=[note] if left_out else [], baselines=bases)


def _rankings_for(
    results: WorkloadResults, metric: str, clock: ClockName, figure: FigureEntry
) -> list[Ranking]:
    """Return those along the figure's `hue`, or else along the first free axis that has any."""
    free = [axis for axis in results.axes if axis not in (figure.x, figure.col)]
    for axis in [figure.hue] if figure.hue else free:
        if found := [r for r in results.along(axis, clock) if r.example.row.metric == metric]:
            return found
    return []


def _layout(
    results: WorkloadResults, readings: list[Reading], measure: Measure, figure: FigureEntry
) -> Layout:
    readings = told_apart(readings)
    roles = roles_of(readings, results.axes, figure)
    # With the target first, the panels of one machine stand together.
    col = sorted(roles.col, key=lambda axis: axis != TARGET)
    panels = grouped(readings, lambda reading: label_of(reading.at, col, named=True))
    is_crowded = roles.form == "bars" and max(map(len, panels.values())) > MOST_BARS and roles.x
    form = "ranks" if is_crowded else roles.form
    plans = [PanelPlan(title, form, roles.x, own, measure) for title, own in panels.items()]
    layout = Layout(slug(results.name), results.name, roles.hue, plans, figure)
    return replace(layout, shares_scale=form != "trend")  # or a step of 5% would not show
