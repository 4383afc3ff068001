"""Compares the records of one `time`, `bench` or `judge`: sides that do one job, timed together."""

import functools
from collections.abc import Iterable, Sequence
from typing import cast

from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.intervals import ClockName, risk_shares
from provenbench.analysis.points import Point, stored_points
from provenbench.analysis.summary import Row
from provenbench.analysis.verdict import Ratio, judge
from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import BASELINES, REFERENCE
from provenbench.model.measurement import NOT_HELD
from provenbench.records.evidence import Entry
from provenbench.records.record import Record


def deciding_clock(rows: Sequence[Row]) -> ClockName:
    """Choose the device's clock if every row has a true time on it."""
    is_true = (row.device_median and row.details.get("device_clock") != NOT_HELD for row in rows)
    return "device" if rows and all(is_true) else "wall"


def name_of(side: Point) -> str:
    return side.record.about["side"]["name"]


class SideBySide:
    """The comparison follows from the records alone, so a report repeats what a command said."""

    def __init__(self, records: Iterable[Record]) -> None:
        ordered = sorted(records, key=lambda record: record.about["side"]["position"])
        self.sides = stored_points(Entry(record, record.target, "current") for record in ordered)
        self.passed = [side for side in self.sides if side.row.median is not None]
        asked = ordered[0].about["side"]
        self.clock = asked["clock"] or deciding_clock([side.row for side in self.passed])
        self.withheld = asked.get("withheld")
        """Why there is no ratio and no verdict, although several sides have times."""
        self.is_judged = "problem" in ordered[0].conditions
        self._on_clock = {
            side: side.on_device_clock() if self.clock == "device" else side for side in self.sides
        }

    def time_of(self, side: Point) -> float | None:
        """Return a side's median on the clock that decides."""
        return self._on_clock[side].row.median

    def ratio(self, baseline: Point, side: Point) -> Ratio | None:
        """Return a side's time over a baseline's, or None if the side did not pass."""
        if side not in self.passed:
            return None
        if self.withheld or not (self.time_of(baseline) and self.time_of(side)):
            return Ratio()
        if side is baseline:
            return Ratio(1.0, 1.0, 1.0, "same")
        a, b = self._on_clock[baseline], self._on_clock[side]
        comparisons = (len(self.passed) - 1) * risk_shares(
            cast(ResolvedProtocol, a.record.protocol)
        )
        return judge(estimate_between(a, b, comparisons), "lower")

    @functools.cached_property
    def ratios(self) -> list[Ratio | None]:
        """Each side over the first that passed. No candidate takes the place of a reference."""
        if not self.passed or (self.is_judged and name_of(self.passed[0]) != REFERENCE):
            return [None] * len(self.sides)
        return [self.ratio(self.passed[0], side) for side in self.sides]

    @functools.cached_property
    def fastest(self) -> list[Point]:
        """The sides that can be compared: the fastest, its closest rival, and the rest."""
        timed = [] if self.withheld else filter(self.time_of, self.passed)
        order = sorted(timed, key=lambda side: self.time_of(side) or 0)
        # The closest rival is the next fastest, unless the means put another in doubt.
        order[1:] = sorted(
            order[1:], key=lambda s: not (self.ratio(order[0], s) or Ratio()).of_means
        )
        return order

    @functools.cached_property
    def to_baselines(self) -> dict[str, dict[str, Ratio | None]]:
        """For each of the judge's baselines that passed, every side's time over its time."""
        return {
            name_of(baseline): {name_of(side): self.ratio(baseline, side) for side in self.sides}
            for baseline in self.passed
            if name_of(baseline) in BASELINES
        }

    @property
    def differs_from_a_baseline(self) -> bool:
        ratios = (ratio for by_name in self.to_baselines.values() for ratio in by_name.values())
        return any(ratio and ratio.verdict in ("better", "worse") for ratio in ratios)
