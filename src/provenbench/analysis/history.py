"""Each target's sweeps by date, and the changes in each case's series along commits or dates."""

import collections
import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from provenbench.analysis.change_points import shifts_in
from provenbench.analysis.compare.apart import are_together
from provenbench.analysis.compare.differences import differing
from provenbench.analysis.points import Point, case_without, grouped
from provenbench.analysis.summary import Row
from provenbench.analysis.verdict import THRESHOLD
from provenbench.provenance.key import differences
from provenbench.records.evidence import Entry
from provenbench.records.record import FAILURES, Record, age_order, case_keys
from provenbench.study.revisions import UNCOMMITTED

APART = "measured in different runs, so the machine may have caused it"


@dataclass(frozen=True)
class Run:
    """Consecutive records that share their target, day, label and stack."""

    target: str
    date: str | None
    label: str | None
    device: object
    driver: object
    records: dict[str, int]
    """The number of records in each evidence class."""
    failed: int
    changed: list[str]


def history_of(entries: Iterable[Entry]) -> Iterator[Run]:
    """Yield each target's runs, oldest first."""

    def run_of(entry: Entry) -> tuple[str, str, str | None, dict[str, object]]:
        record = entry.record
        return entry.target, (record.date or "")[:10], record.label, record.stack()

    last: dict[str, Record] = {}
    ordered = sorted(entries, key=lambda entry: (entry.target, age_order(entry.record)))
    for (target, _, label, stack), run in itertools.groupby(ordered, run_of):
        group = list(run)
        newest = group[-1].record
        before = last.get(target, newest)
        packages = before.provenance.get("packages"), newest.provenance.get("packages")
        yield Run(
            target,
            newest.date,
            label,
            device=stack["device"] or newest.device,
            driver=stack["driver"] or newest.driver,
            records=dict(collections.Counter(entry.evidence for entry in group)),
            failed=sum(entry.record.status in FAILURES for entry in group),
            changed=differences(before.stack(), stack, packages),
        )
        last[target] = newest


@dataclass(frozen=True)
class Change:
    """A step or a drift, with the last result before it and the first on its new level."""

    kind: str
    before: Point
    after: Point
    ratio: float
    along_commits: bool

    @property
    def case(self) -> str:
        row = self.after.row
        axis = row.revision.axis if row.revision else None
        return case_without(row, axis) if self.along_commits else row.case

    @property
    def is_worse(self) -> bool | None:
        better = self.after.row.better
        return (self.ratio > 1) == (better == "lower") if better else None

    @property
    def direction(self) -> str:
        """`worse` or `better`, or empty where the metric does not say which way is better."""
        return {True: "worse", False: "better", None: ""}[self.is_worse]

    @property
    def interleaved(self) -> bool:
        """Whether one run measured both results, so that the machine cannot be the cause."""
        return are_together(self.before, self.after)

    @property
    def differs(self) -> dict[str, list[object]]:
        return differing(self.before.record, self.after.record)

    def place(self, point: Point) -> str | None:
        """Return a result's commit, or its date in a series along dates."""
        revision = point.row.revision
        return revision.commit if revision and self.along_commits else point.row.date

    @property
    def subject(self) -> str | None:
        revision = self.after.row.revision
        return revision.subject if revision and self.along_commits else None

    def for_json(self) -> dict[str, object]:
        row = self.after.row
        return {
            **{"workload": row.workload, "case": self.case, "target": row.target},
            **{"metric": row.metric, "kind": self.kind, "at": self.place(self.after)},
            **{"ratio": self.ratio, "differs": self.differs, "worse": self.is_worse},
            **{"subject": self.subject, "after": self.place(self.before)},
            "interleaved": self.interleaved,
        }


def changes_in(points: Iterable[Point], threshold: float = THRESHOLD) -> Iterator[Change]:
    """Yield the changes of every series: along its commits if it has several, or else its dates."""
    trusted = (point for point in points if _is_part_of_a_series(point) and _is_trusted(point.row))
    usable = sorted(trusted, key=lambda point: age_order(point.record))
    for axis, group in grouped(usable, lambda p: p.row.revision and p.row.revision.axis).items():
        case = case_keys((point.record for point in group), without=axis or None)
        keys = {
            p: (p.row.target, p.row.workload, p.row.metric, p.kind, case(p.record)) for p in group
        }
        for series in grouped(group, keys.__getitem__).values():
            newest = {p.row.revision.commit: p for p in series if p.row.revision}
            if along_commits := len(newest) > 1:
                by_id = {point.row.id: point for point in newest.values()}
                rows = in_commit_order([point.row for point in newest.values()])
                series = [by_id[row.id] for row in rows]
            yield from changes_along(series, threshold, along_commits=along_commits)


def changes_along(
    series: Iterable[Point], threshold: float = THRESHOLD, *, along_commits: bool
) -> list[Change]:
    """Find the changes in one ordered series. Failed and disturbed results are left out."""
    points = [point for point in series if _is_trusted(point.row)]
    if len(points) < 2:
        return []
    error = statistics.median(_relative_error(point) for point in points)
    return [
        Change(kind, points[before], points[after], ratio, along_commits)
        for kind, before, after, ratio in shifts_in([p.median for p in points], threshold, error)
    ]


def _relative_error(point: Point) -> float:
    """Take the standard error, or more if the interval is wide, as where processes have two speeds.

    A 95% interval is about four standard errors wide.
    """
    row = point.row
    width = row.ci_high - row.ci_low if row.ci_high and row.ci_low else 0
    return max(row.se or 0, width / 4) / point.median


def unjudged_in(points: Iterable[Point]) -> int:
    """Count the records that could hide a change, since they failed or stayed disturbed."""
    rows = (point.row for point in points if _is_part_of_a_series(point))
    return len({row.id for row in rows if row.status in FAILURES or row.is_disturbed})


def _is_part_of_a_series(point: Point) -> bool:
    """Leave out undated, excluded and uncommitted results, and paired ones, of any branch."""
    row = point.row
    is_uncommitted = row.revision and row.revision.commit.startswith(UNCOMMITTED)
    is_apart = row.evidence == "excluded" or not point.record.is_swept or is_uncommitted
    return bool(row.date) and not is_apart


def _is_trusted(row: Row) -> bool:
    return (row.median or 0) > 0 and not row.is_disturbed


def in_commit_order(rows: Sequence[Row]) -> list[Row]:
    """Sort rows by their commits' depth in the history, unless some commit's depth is unknown."""

    def depth(row: Row) -> float:
        if row.revision and row.revision.commit.startswith(UNCOMMITTED):
            return float("inf")
        return (row.revision and row.revision.depth) or 0

    return sorted(rows, key=depth) if all(map(depth, rows)) else list(rows)
