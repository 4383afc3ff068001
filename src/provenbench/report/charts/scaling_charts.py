"""Plans the figure of a scaling study: speed-up and efficiency, each with its ideal line."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.compare.rankings import TARGET
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import grouped
from provenbench.analysis.scaling import Curve, fixed_axes
from provenbench.files.layout import slug
from provenbench.report.charts import scales
from provenbench.report.charts.data import (
    EFFICIENCY,
    SCALING_SPEED_UP,
    Datum,
    Measure,
    coordinates,
    label_of,
    varying,
)
from provenbench.report.charts.figure_plan import FigurePlan, PanelPlan
from provenbench.report.text.scaling import scaling_gaps
from provenbench.study.figures import FigureEntry

_MAX_LINES_PER_PANEL = 6


def plan_scaling(curves: Sequence[Curve], figure: FigureEntry) -> FigurePlan:
    """Plan a row of two panels for each group of one metric's series that share a baseline."""
    rule, row = curves[0].rule, curves[0].example.row
    places = {
        curve: fixed_axes(curve.example) | {TARGET: curve.example.row.target} for curve in curves
    }
    hue, col = _roles(varying(list(places.values())), figure, len(curves))
    has_one_baseline = len({curve.rule.baseline for curve in curves}) == 1

    def title(curve: Curve) -> str:
        baseline = "" if has_one_baseline else f"over {curve.at(curve.rule.baseline)}"
        return ", ".join(filter(None, (label_of(places[curve], col, named=True), baseline)))

    over = f" over {curves[0].at(rule.baseline)}" if has_one_baseline else ""
    speed_up = Measure(SCALING_SPEED_UP, f"speed-up{over}", "", "higher")
    efficiency = Measure(EFFICIENCY, "efficiency", "", "higher")
    panels = []
    for name, group in grouped(curves, title).items():
        baseline = group[0].rule.baseline
        results = [(point, c.cells(count)) for c in group for count, point in c.points.items()]
        counts = sorted({baseline, *(count for curve in group for count in curve.points)})
        speed_ups = [Datum(point, coordinates(point), *cells[:3]) for point, cells in results]
        efficiencies = [Datum(point, coordinates(point), *cells[3:]) for point, cells in results]
        rising, level = [(n, n / baseline) for n in counts], [(n, 1.0) for n in counts]
        panels.append(PanelPlan(name, "lines", [rule.axis], speed_ups, speed_up, rising))
        panels.append(PanelPlan(name, "lines", [rule.axis], efficiencies, efficiency, level))
    # The ideal line is straight only if both scales are linear, or both are logarithmic.
    is_wide = scales.is_wide([count for panel in panels for count, _ in panel.ideal], 12)
    scale = figure.xscale or figure.yscale or ("log" if is_wide else "linear")
    figure = figure.model_copy(update={"xscale": scale, "yscale": figure.yscale or scale})
    metric = "" if row.metric in ("time", "value") else f" of {row.metric}"
    heading = f"{row.workload}: {rule.kind} scaling{metric}"
    notes = [*_definitions(curves[0]), *scaling_gaps(curves)]
    return FigurePlan(slug(row.workload), heading, hue, panels, figure, notes, across=2)


def _roles(axes: list[str], figure: FigureEntry, lines: int) -> tuple[list[str], list[str]]:
    """Split the axes that tell series apart into those of the colours and those of the panels."""
    free = [axis for axis in axes if axis not in (figure.hue, figure.col)]
    hue, col = ([axis] if axis in axes else [] for axis in (figure.hue, figure.col))
    if hue:
        return hue, [*col, *free]
    if col or lines <= _MAX_LINES_PER_PANEL:
        return free, col
    if len(free) == 1 and lines > len(scales.COLOURS):  # such as the benchmarks of a suite
        return [], free
    return free[-1:], free[:-1]


def _definitions(curve: Curve) -> Iterator[str]:
    rule = curve.rule
    if rule.kind == "strong":
        yield "The work is the same at every count. Efficiency is the speed-up over the ideal one."
        return
    sizes = f" ({listed(rule.sizes)})" if rule.sizes else ""
    grows = f"The work{sizes} is taken to grow in proportion to {rule.axis}"
    if curve.example.row.better == "lower":
        yield f"{grows}. Efficiency is the baseline's time over the time at each count."
    else:
        yield f"{grows}, and the rate to count all of the work."
