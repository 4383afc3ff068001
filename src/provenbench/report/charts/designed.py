"""The figures whose panels do not follow from the axes: a suite's own, and a case's parts."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.points import Point, grouped
from provenbench.files.layout import slug
from provenbench.model.axes import as_text
from provenbench.report.charts.chart import Form
from provenbench.report.charts.layouts import Layout
from provenbench.report.charts.panels import PanelPlan
from provenbench.report.charts.readings import Measure, Reading, label_of, read, varying
from provenbench.study.cases import COMPARATOR_AXIS
from provenbench.workloads.presentation import PLACEMENTS, Placement

_PART = "part"


def placement_of(point: Point) -> Placement | None:
    return next(filter(None, (hook(point.row.axes) for hook in PLACEMENTS)), None)


def designed_layouts(points: Sequence[Point]) -> Iterator[Layout]:
    """Lay out the figures that a workload designs itself."""
    placed = ((read(p, "throughput"), place) for p in points if (place := placement_of(p)))
    for words, own in grouped(placed, lambda pair: pair[1].figure).items():
        readings, first = [reading for reading, _ in own], own[0][1]
        if not any(reading.value for reading in readings):
            continue
        extra = [a for a in varying([r.at for r in readings]) if a not in first.own_axes]
        panels = grouped(own, lambda pair: pair[1].panel).values()
        plans = [_plan(pairs[0][1], [reading for reading, _ in pairs]) for pairs in panels]
        workload = points[0].row.workload
        name, title = "+".join((slug(workload), *words)), f"{workload}: {', '.join(words)}"
        hue = list(dict.fromkeys([COMPARATOR_AXIS, *extra]))
        yield Layout(name, title, hue, plans, across=first.across, for_paper=True)


def _plan(place: Placement, readings: list[Reading]) -> PanelPlan:
    x = [axis for axis in varying([r.at for r in readings]) if axis in place.variables]
    is_line = len(x) == 1 and x[0] in place.sizes
    measure = Measure("throughput", "throughput", place.unit, "higher")
    form: Form = "lines" if is_line else "bars"
    return PanelPlan(place.panel, form, x or place.variables[:1], readings, measure)


def parts_layout(points: Sequence[Point]) -> Layout | None:
    """Give each case on each target a panel, with a bar for each of its parts."""
    if not points:
        return None
    readings = [read(point, "median") for point in points]
    axes, row = varying([reading.at for reading in readings]), points[0].row
    measure = Measure("median", "time", row.unit or "", "lower")
    plans = [
        PanelPlan(title, "bars", [_PART], list(map(_as_part, own)), measure)
        for title, own in grouped(readings, lambda r: label_of(r.at, axes, named=True)).items()
    ]
    return Layout(
        f"{slug(row.workload)}+parts", f"{row.workload}: its parts", [], plans, shares_scale=False
    )


def _as_part(reading: Reading) -> Reading:
    row = reading.point.row
    facts = ", ".join(as_text(v) if n == "ran_on" else f"{n} {v}" for n, v in row.details.items())
    name = row.metric.partition(":")[2] + (f" ({facts})" if facts else "")
    return reading._replace(at={**reading.at, _PART: name})
