"""Compares functions or commands that do one job and were timed together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provenbench.analysis.intervals import ClockName, Measured, paired_estimate, unpaired_estimate
from provenbench.analysis.points import Point, points_of
from provenbench.analysis.summary import Row
from provenbench.analysis.verdict import Ratio, judge
from provenbench.model.disturbance import STAYED_DISTURBED
from provenbench.model.judging import BASELINES
from provenbench.model.measurement import NOT_HELD
from provenbench.records.evidence import Entry
from provenbench.records.record import Process, Record


@dataclass(frozen=True)
class Timed:
    """A function or a command, with its row of the summary."""

    name: str
    row: Row
    notes: Sequence[str] = ()
    processes: Sequence[Process] = ()


def timed_from(names: Sequence[str], records: Sequence[Record]) -> list[Timed]:
    points = points_of(Entry(record, record.target, "current") for record in records)
    return [
        Timed(name, point.row, _notes(point), point.measured.processes)
        for name, point in zip(names, points, strict=True)
    ]


def _notes(point: Point) -> list[str]:
    """Keep what bears on the time. What a command depends on matters only to a study."""
    if point.row.median is None:
        return []
    notes = point.record.about.get("notes", [])[: "background" in point.row.details]
    return [*notes, STAYED_DISTURBED] if point.row.is_disturbed else notes


@dataclass(frozen=True)
class SideBySide:
    results: Sequence[Timed]
    clock: ClockName
    """The one that decides."""
    ratios: list[Ratio | None]
    """Of each result over the baseline. None where it has no time."""
    fastest: list[Timed]
    """Those that can be compared: the fastest, its closest rival, and the rest."""
    lead: Ratio | None
    """The closest rival over the fastest."""
    withheld: str | None = None
    """Why there is no ratio and no verdict, although several results have times."""

    def without_verdict(self, reason: str) -> "SideBySide":
        """Keep the times, and drop every ratio and the order."""
        ratios = [ratio and Ratio() for ratio in self.ratios]
        return replace(self, ratios=ratios, fastest=[], lead=None, withheld=reason)


def deciding_clock(rows: Sequence[Row]) -> ClockName:
    """Choose the device's clock if every row has a true time on it."""
    is_true = (row.device_median and row.details.get("device_clock") != NOT_HELD for row in rows)
    return "device" if rows and all(is_true) else "wall"


def side_by_side(
    results: Sequence[Timed], clock: ClockName | None = None, baseline: Timed | None = None
) -> SideBySide:
    """Compare by a clock, against a baseline. The default is the first result that passed."""
    passed = [result for result in results if result.row.median is not None]
    clock = clock or deciding_clock([result.row for result in passed])

    def medians(result: Timed) -> Sequence[float]:
        return result.row.device_medians if clock == "device" else result.row.medians

    def measured(result: Timed) -> Measured:
        return Measured(
            result.processes,
            clock=clock,
            row_medians=medians(result),
            stayed_disturbed=STAYED_DISTURBED in result.notes,
        )

    def ratio(a: Timed, b: Timed) -> Ratio:
        if not medians(a) or not medians(b):
            return Ratio()
        if a is b:
            return Ratio(1.0, 1.0, 1.0, "same")
        sides, count = (measured(a), measured(b)), len(passed) - 1
        paired = paired_estimate(*sides, comparisons=count)
        return judge(paired or unpaired_estimate(*sides, comparisons=count), "lower")

    fastest = sorted(filter(medians, passed), key=lambda result: time_of(result.row, clock) or 0)
    ratios = [None if r.row.median is None else ratio(baseline or passed[0], r) for r in results]
    # The closest rival is the next fastest, unless the means put another in doubt.
    fastest[1:] = sorted(fastest[1:], key=lambda rival: not ratio(fastest[0], rival).of_means)
    return SideBySide(results, clock, ratios, fastest, ratio(*fastest[:2]) if fastest[1:] else None)


def ratios_to_baselines(
    results: Sequence[Timed], clock: ClockName | None = None
) -> dict[str, dict[str, Ratio | None]]:
    """For each of the judge's baselines that passed, give every result's time over its time."""
    names = [result.name for result in results]
    return {
        own.name: dict(zip(names, side_by_side(results, clock, own).ratios, strict=True))
        for own in results
        if own.name in BASELINES and own.row.median is not None
    }


def time_of(row: Row, clock: ClockName) -> float | None:
    return row.device_median if clock == "device" else row.median
