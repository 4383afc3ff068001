"""A roofline for each target: its measured ceilings, with its results named under them."""

import math
from collections.abc import Iterator, Mapping, Sequence

from provenbench.analysis.efficiency import BANDWIDTH, ceilings_of
from provenbench.analysis.points import Point, grouped, stated_axes
from provenbench.files.layout import slug
from provenbench.model.numerals import rounded
from provenbench.report.charts.chart import Callout, Chart, Mark, Panel, Scale, Series
from provenbench.report.charts.data import Datum, datum_of, label_of
from provenbench.report.charts.scales import COLOURS, Palette, value_scale
from provenbench.report.text.context import cautions, claims
from provenbench.study.cases import COMPARATOR_AXIS

_ROOFS = "fp32", "fp64", "fp16", "matrix-fp16", "matrix-bf16", "matrix-tf32", "matrix-fp64"
_MOST_NAMES = 20
_ROOF = "#8a93a0"
_Name = tuple[str, float, float]


def rooflines(current: Sequence[Point], palette: Palette) -> Iterator[Chart]:
    for target, ceilings in ceilings_of(current).items():
        if any(name in ceilings for name in _ROOFS):
            placed = [p for p in current if p.row.target == target and _intensity(p)]
            yield _roofline(target, ceilings, [datum_of(p, "throughput") for p in placed], palette)


def _intensity(point: Point) -> float:
    """Return a result's operations for each byte, or 0 if it does not belong on a roofline."""
    about = point.record.about
    if point.ceiling or point.row.throughput_unit != "GFLOP/s" or not point.ran_on_its_target:
        return 0
    return (about.get("flops") or 0) / (about.get("bytes") or math.inf)


def _roofline(
    target: str, ceilings: Mapping[str, Point], data: list[Datum], palette: Palette
) -> Chart:
    rates = {name: point.row.throughput or 0 for name, point in ceilings.items()}
    peaks = dict(sorted(((n, rates[n]) for n in _ROOFS if n in rates), key=lambda p: -p[1]))
    bandwidth = rates.get(BANDWIDTH, math.inf)
    ridges = [peak / bandwidth for peak in peaks.values() if BANDWIDTH in rates]
    places = [_intensity(datum.point) for datum in data]
    span = [*places, *(ridge * factor for ridge in ridges for factor in (0.1, 3))] or [1, 100]
    x = value_scale("FLOP per byte", [min(span) / 1.5, max(span) * 1.5], log=True)

    members = grouped(data, lambda d: label_of(d.at, [COMPARATOR_AXIS]) or d.point.row.workload)
    colours = palette.colours(members)
    series, marks = [], []
    for number, (name, colour) in enumerate(colours.items()):
        series.append(Series(name, colour, COLOURS.index(colour), joined=False))
        for datum in members[name]:
            mark, row = Mark(number, _intensity(datum.point), datum.value), datum.point.row
            marks.append(mark._replace(hollow=row.is_disturbed, result=row.result_key))
    names: list[_Name] = []
    for name, peak in peaks.items():
        corners = x.low, max(x.low, peak / bandwidth), x.high
        marks += [Mark(len(series), at, min(peak, bandwidth * at)) for at in corners]
        series.append(Series("", _ROOF, None))
        names.append((f"{name} roof: {rounded(peak)}", x.high, peak))
    named = _to_name(data, _MOST_NAMES - len(names))
    names += [(f"{_case(r)}: {rounded(r.value)}", _intensity(r.point), r.value or 0) for r in named]
    y = value_scale("throughput (GFLOP/s)", [mark.value or 1 for mark in marks], log=True)

    used = [point.row for name, point in ceilings.items() if name in (*peaks, BANDWIDTH)]
    rows = used + [datum.point.row for datum in data]
    caption = " ".join(_caption(rates, data, len(named)))
    return Chart(
        name=f"{slug(target)}+roofline",
        workload=None,
        title=f"Roofline of {target}",
        subtitle="higher is better",
        has_legend=bool(members),
        series=series,
        panels=[Panel("", "roofline", x, y, marks, [], _callouts(names, y))],
        footer=[caption, *cautions(used, without=["device_clock"]), *claims(rows)],
    )


def _case(datum: Datum) -> str:
    row = datum.point.row
    axes = [axis for axis in stated_axes(row) if axis != COMPARATOR_AXIS]
    return label_of(datum.at, axes, named=True) or row.workload


def _to_name(data: list[Datum], most: int) -> list[Datum]:
    """Choose the points to label: all, or else the fastest of each case, thinned out evenly."""
    if len(data) <= most:
        return data
    ordered = sorted(data, key=lambda datum: -(datum.value or 0))
    fastest = [same_case[0] for same_case in grouped(ordered, _case).values()]
    return fastest[:: math.ceil(len(fastest) / most)]


def _callouts(names: list[_Name], y: Scale) -> list[Callout]:
    """Put each name at its point's height, or as near as the others leave room for."""
    names, gap = sorted(names, key=lambda name: name[2]), 1 / _MOST_NAMES
    heights: list[float] = []
    for _, _, value in names:
        level = math.log(value / y.low) / math.log(y.high / y.low)
        heights.append(max(level, heights[-1] + gap) if heights else level)
    return [
        Callout(*name, min(height, 1 - gap * (len(names) - number - 0.5)))
        for number, (name, height) in enumerate(zip(names, heights, strict=True))
    ]


def _caption(rates: Mapping[str, float], data: list[Datum], named: int) -> Iterator[str]:
    yield "Each roof is a probe's median throughput."
    if BANDWIDTH in rates:
        yield f"The slope is memory's {rounded(rates[BANDWIDTH])} GB/s; cached data can pass it."
    else:
        yield f"The roofs have no slope without the probe {BANDWIDTH}."
    if rates.get("fp32") and rates.get("fp64"):
        yield f"FP64 to FP32 is 1:{rounded(rates['fp32'] / rates['fp64'], 2)}."
    if any(str(datum.point.row.details.get("products", 1)) != "1" for datum in data):
        yield "FP32 that is built from split products on the matrix units can pass the fp32 roof."
    if named < len(data):
        yield f"{named} of {len(data):,} points are named, each the highest of its case."
    if any(datum.point.row.is_disturbed for datum in data):
        yield "Hollow: disturbed by other work."
