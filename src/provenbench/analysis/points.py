"""A row together with the record behind it."""

import collections
import functools
import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from provenbench.analysis.rows import Row, entry_rows
from provenbench.analysis.totals import with_totals
from provenbench.model.medians import is_part
from provenbench.records.evidence import Entry, Evidence
from provenbench.records.record import Record, age_order
from provenbench.study import columns

_WORK = ("operands", "flops", "operations", "bytes", "work")
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Point:
    entry: Entry
    row: Row

    @property
    def record(self) -> Record:
        return self.entry.record

    @property
    def case(self) -> tuple[object, ...]:
        """Equal for figures that answer the same question, on any target."""
        return *self.entry.place[1:3], *(self.row[name] for name in ("metric", "unit", "better"))

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for figures that may be divided by each other, if their cases agree."""
        about, metric = self.record.about, self.record.metrics[self.row["metric"]]
        work = repr([about.get(name) for name in _WORK])
        return metric.method, metric.unit, metric.better, None if self.record.is_imported else work

    @property
    def name(self) -> str:
        metric = f"({self.row['metric']})" * (self.row["metric"] not in ("time", "value"))
        return " ".join(filter(None, (self.row["workload"], self.row["case"], metric)))

    @functools.cached_property
    def medians(self) -> list[float]:
        return [statistics.median(p.samples[self.row["metric"]]) for p in self.record.processes]

    @property
    def repeats_others(self) -> bool:
        """A total or a part, which would count twice in a mean."""
        return "sums" in self.record.about or is_part(self.row["metric"])

    @property
    def cost(self) -> float:
        """Lower is better, whichever way the metric points. 0 where there is no such figure."""
        median, better = self.row["median"] or 0, self.row["better"]
        return 0.0 if median <= 0 or not better else median if better == "lower" else 1 / median


def points_of(entries: Iterable[Entry]) -> list[Point]:
    blank = dict.fromkeys(columns.TRAILING)
    return [
        Point(entry, entry.spelling | entry.record.axes | blank | row)
        for entry in with_totals(entries)
        for row in entry_rows(entry)
    ]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def latest_entries(evidence: Evidence) -> list[Entry]:
    """Today's, and the last word on every other case: one historical record for each label."""
    today = [line for line in evidence.today if isinstance(line, Entry)]
    answered = {entry.place for entry in today if entry.evidence == "current"}
    rest = (e for e in evidence.others if e.evidence == "historical" and e.place not in answered)
    newest = {(e.place, e.record.label): e for e in sorted(rest, key=lambda e: age_order(e.record))}
    return today + sorted(
        newest.values(), key=lambda e: (e.place[1:], e.target, e.record.label or "")
    )
