"""A row of the summary together with its record, for analyses that need both."""

import collections
import functools
import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import pandas as pd

from provenbench.analysis.intervals import Measured
from provenbench.analysis.summary import Row, rows_of, summarise
from provenbench.analysis.totals import with_totals
from provenbench.model import units
from provenbench.model.axes import Value
from provenbench.model.job import STEADY_METHODS
from provenbench.model.medians import is_part
from provenbench.records.evidence import Entry, Evidence, Line, newest_of_each_case, places_among
from provenbench.records.record import Metric, Record, age_order
from provenbench.study.cases import axes_in_name, case_name

_WORK = ("operands", "flops", "operations", "bytes", "work")
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Point:
    """One metric of one record."""

    entry: Entry
    row: Row
    on_device: bool = False
    """Whether `row` holds device times instead of wall times."""

    @property
    def record(self) -> Record:
        return self.entry.record

    @property
    def metric(self) -> Metric:
        return self.record.metrics[self.row.metric]

    @functools.cached_property
    def case(self) -> tuple[object, ...]:
        """A key that is equal for results that answer the same question, on any target."""
        return *self.entry.place[1:3], self.row.metric, self.row.unit, self.row.better

    @property
    def kind(self) -> tuple[object, ...]:
        """A key that is equal for results of the same method, unit and amount of work."""
        work = None if self.record.is_imported else repr(list(map(self.record.about.get, _WORK)))
        return self.metric.method, self.row.unit, self.row.better, work

    @property
    def quantity(self) -> tuple[object, ...]:
        """A key that is equal for results of one metric, whose ratios may enter one mean.

        The name alone does not tell: every unnamed metric is `value`, be it a time or a size.
        """
        name, scale = self.record.quantity_name(self.row.metric), units.scale_of(self.metric.unit)
        return name, scale[0] if scale else self.row.unit, self.row.better

    @property
    def name(self) -> str:
        metric = "" if self.row.metric in ("time", "value") else f"({self.row.metric})"
        return " ".join(filter(None, (self.row.workload, self.row.case, metric)))

    @property
    def median(self) -> float:
        """The row's median, or 0 where it has none."""
        return self.row.median or 0.0

    def in_unit(self, unit: str) -> "Point":
        """Return the point converted to `unit`, or unchanged if its unit does not convert."""
        factor = units.factor(self.metric.unit, unit)
        if factor is None or unit == self.metric.unit:
            return self
        record = self.record.converted(self.row.metric, unit, factor)
        row = self.row.scaled(factor)._replace(metric=next(iter(record.metrics)), unit=unit)
        return replace(self, entry=replace(self.entry, record=record), row=row)

    def on_device_clock(self) -> "Point":
        """Return the point with its device time in the place of its wall time."""
        row = self.row
        timed = row._replace(
            median=row.device_median,
            medians=row.device_medians,
            ci_low=row.device_ci_low,
            ci_high=row.device_ci_high,
        )
        return replace(self, row=timed, on_device=True)

    @property
    def samples(self) -> list[list[float]]:
        """The samples of each process."""
        return [process.samples[self.row.metric] for process in self.record.processes]

    @functools.cached_property
    def measured(self) -> Measured:
        """The processes, as a side of a comparison. An imported result may have only a median."""
        record = self.record
        return Measured(
            [*record.processes, *(record.set_aside or [])],
            record.warmup,
            self.row.metric,
            "device" if self.on_device else "wall",
            steady=self.metric.method in STEADY_METHODS,
            row_medians=() if record.is_paired else self.row.medians or [self.median],
            stayed_disturbed=self.row.is_disturbed,
        )

    @functools.cached_property
    def control_ms(self) -> float | None:
        """The median time of the control during the measurement."""
        processes = filter(None, (self.record.warmup, *self.record.processes))
        times = [process.control_ms for process in processes if process.control_ms]
        return statistics.median(times) if times else None

    @property
    def repeats_others(self) -> bool:
        """Whether this is a total or a part, which would count twice in a mean."""
        return "sums" in self.record.about or is_part(self.row.metric)

    @property
    def ran_on_its_target(self) -> bool:
        """False for work on a GPU target's host, which says nothing about the GPU."""
        provenance = self.record.provenance
        device = provenance.get("device")
        if not device or device["type"] == "cpu":
            return True
        on_host = self.record.device == provenance["machine"]["cpu"]["model"]
        return not (on_host or provenance.get("backend") == "numpy")

    @property
    def ceiling(self) -> str | None:
        """The name of the ceiling that this result measures, if it measures one."""
        return str(self.row.details.get("ceiling", "")) or None

    @property
    def cost(self) -> float:
        """The median, inverted where higher is better. It is 0 if it cannot be ranked."""
        if self.median <= 0 or not self.row.better:
            return 0.0
        return self.median if self.row.better == "lower" else 1 / self.median


def points_of(lines: Iterable[Line], summary: pd.DataFrame | None = None) -> list[Point]:
    """Return the `stored_points`, with comparable units converted."""
    return _in_common_units(stored_points(lines, summary))


def stored_points(lines: Iterable[Line], summary: pd.DataFrame | None = None) -> list[Point]:
    """Return a point for each metric of each entry and total, in the unit that it was stored in.

    A caller that has `summary_of(lines)` already saves time by passing it.
    """
    entries = [line for line in with_totals(lines) if isinstance(line, Entry)]
    by_row = {(e.record.id, e.target, e.case, e.evidence): e for e in entries}
    return [
        Point(by_row[row.id, row.target, row.case, row.evidence], row)
        for row in rows_of(summarise(entries) if summary is None else summary)
        if row.id  # an unmeasured case has none
    ]


def _in_common_units(points: list[Point]) -> list[Point]:
    """Convert each workload's results of one quantity to the unit of the newest current one."""
    converted: dict[Point, Point] = {}
    for group in grouped(points, lambda point: (point.row.workload, point.quantity)).values():
        if len({point.row.unit for point in group}) == 1:
            continue
        runs = grouped(group, lambda p: (p.row.target, p.row.case, p.row.date, p.row.label))
        if any(len({point.row.metric for point in run}) > 1 for run in runs.values()):
            continue  # a file gave one quantity in two units, which stay two metrics
        newest = max(group, key=lambda p: (p.row.evidence == "current", age_order(p.record)))
        converted |= {point: point.in_unit(newest.metric.unit) for point in group}
    return [converted.get(point, point) for point in points]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group objects by a key, in the order of their first appearance."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def stated_axes(row: Row) -> dict[str, Value]:
    """Return the axes that a case is named by: not the defaults, and none for a free-text name."""
    return axes_in_name(row.case, row.axes)[0]


def case_without(row: Row, axis: str | None) -> str:
    """Name a case by its stated axes, leaving out `axis`."""
    return case_name({name: value for name, value in stated_axes(row).items() if name != axis})


def latest_entries(evidence: Evidence) -> list[Entry]:
    """Return today's entries, then for every other case the newest record of each label."""
    today = [line for line in evidence.today if isinstance(line, Entry)]
    place = places_among(evidence.entries)
    answered = {place(entry) for entry in today if entry.evidence == "current"}
    swept = (e for e in evidence.others if e.evidence == "historical" and e.record.is_swept)
    rest = (entry for entry in swept if place(entry) not in answered)
    newest = newest_of_each_case(rest, each_label=True)
    return today + sorted(newest, key=lambda e: (e.place[1:], e.target, e.record.label or ""))
