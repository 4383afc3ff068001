"""The values that a chart draws: a measure of each result, or its speed-up."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from provenbench.analysis.compare.rankings import TARGET, Ranking, run_of
from provenbench.analysis.points import Point
from provenbench.analysis.summary import Row
from provenbench.model import units
from provenbench.model.axes import Value, as_text
from provenbench.records.evidence import marked
from provenbench.study.cases import axes_in_name, with_short_hashes

FREE_TEXT = "case"
"""The axis of an imported case that has a name instead of axes."""
SCALING_SPEED_UP, EFFICIENCY = "speedup", "efficiency"
"""The two columns that a scaling study's figure draws."""


class Measure(NamedTuple):
    """What a chart's values are."""

    column: str
    """One of `study.figures.MEASURES`, or a column of a scaling study."""
    label: str
    unit: str
    better: str | None
    on_device: bool = False

    @staticmethod
    def for_column(column: str, row: Row) -> "Measure":
        """Describe a column, with the unit and metric of an example row."""
        unit, name = row.unit or "", row.metric
        if name == "value":
            name = "time" if units.is_time(unit) else ""
        if column == "throughput":
            return Measure(column, "throughput", row.throughput_unit or "", "higher")
        if column == "peak_memory_bytes":
            return Measure(column, "peak memory", "MiB", "lower")
        labels = {"median": name, "device_median": "device time", "p95": f"p95 {name}".strip()}
        return Measure(column, labels[column], unit, row.better, column == "device_median")

    @property
    def heading(self) -> str:
        """The label with the unit: `time (ms)`."""
        has_both = self.label and self.unit and self.label != self.unit
        return f"{self.label} ({self.unit})" if has_both else self.label or self.unit


class Datum(NamedTuple):
    """One result as a chart draws it: a value with its interval."""

    point: Point
    at: Mapping[str, Value]
    """The values of the case's axes, and the target."""
    value: float | None
    low: float | None = None
    high: float | None = None
    is_inconclusive: bool = False


def datum_of(point: Point, column: str) -> Datum:
    timed = point.on_device_clock() if column == "device_median" else point
    return Datum(timed, coordinates(point), *estimate_of(point.row, column))


def estimate_of(row: Row, column: str) -> tuple[float | None, float | None, float | None]:
    """Return a column's value, and the ends of its interval."""
    if column == "median":
        return row.median, row.ci_low, row.ci_high
    if column == "device_median":
        return row.device_median, row.device_ci_low, row.device_ci_high
    if column == "peak_memory_bytes":
        return row.peak_memory_bytes and row.peak_memory_bytes / 2**20, None, None
    if column == "p95":
        return row.p95, None, None
    if not (row.throughput and row.median and row.ci_low and row.ci_high):
        return row.throughput, None, None
    work = row.throughput * row.median
    return row.throughput, work / row.ci_high, work / row.ci_low


def speed_ups(rankings: Iterable[Ranking], baseline: str) -> Iterator[Datum]:
    for ranking in (ranking for ranking in rankings if baseline in ranking.examples):
        for case in (case for speed_up in ranking.over(baseline) for case in speed_up.each):
            ratio, low, high, verdict, _ = case.ratio
            at = coordinates(case.point)
            yield Datum(case.point, at, ratio, low, high, verdict == "inconclusive")


def coordinates(point: Point) -> dict[str, Value]:
    row = point.row
    _, text = axes_in_name(row.case, row.axes)
    axes = {FREE_TEXT: text} if text else row.axes
    return {**axes, TARGET: marked(run_of(point), row.evidence)}


def label_of(at: Mapping[str, Value], axes: Sequence[str], *, named: bool = False) -> str:
    """Join some axes' values. With `named`, a bare number follows its axis's name."""
    values = ((axis, at[axis]) for axis in axes if axis in at)
    texts = (
        f"{axis} {as_text(value)}" if named and not isinstance(value, str) else as_text(value)
        for axis, value in values
    )
    return one_line(with_short_hashes(", ".join(texts)))


def one_line(text: str) -> str:
    """Replace control characters, which an SVG file may not hold."""
    return re.sub("[\x00-\x1f]", " ", text)


def case_label(row: Row) -> str:
    """Name a case by its values alone."""
    stated, text = axes_in_name(row.case, row.axes)
    return row.case if text else label_of(stated, list(stated), named=True)


def varying(coordinates: Sequence[Mapping[str, Value]]) -> list[str]:
    """Return the axes in which some results differ, with the target last."""
    axes = dict.fromkeys(axis for at in coordinates for axis in at)
    differing = (axis for axis in axes if len({repr(at.get(axis)) for at in coordinates}) > 1)
    return sorted(differing, key=lambda axis: axis == TARGET)
