"""Each case's series of results, along its commits or its dates, and the steps in it."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from provenbench.analysis.change_points import steps_in
from provenbench.analysis.compare.differences import differing
from provenbench.analysis.points import Point, case_without, grouped
from provenbench.analysis.summary import Row
from provenbench.analysis.verdict import THRESHOLD
from provenbench.records.identity import case_keys
from provenbench.records.record import FAILURES, age_order
from provenbench.study.revisions import UNCOMMITTED

APART = "measured in different runs, so the machine may have caused it"


class RowStep(NamedTuple):
    """A step between two rows of a series, by their places."""

    before: int
    after: int
    ratio: float
    interleaved: bool
    """Whether one run measured both, so that the machine's drift cannot explain it."""


@dataclass(frozen=True)
class Change:
    """A step, with the results on either side of it."""

    before: Point
    after: Point
    ratio: float
    along_commits: bool
    interleaved: bool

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
    def differs(self) -> dict[str, list[object]]:
        return differing(self.before.record, self.after.record)

    def place(self, point: Point) -> str | None:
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
            **{"metric": row.metric, "at": self.place(self.after), "ratio": self.ratio},
            **{"differs": self.differs, "worse": self.is_worse, "subject": self.subject},
            **{"after": self.place(self.before), "interleaved": self.interleaved},
        }


def changes_in(points: Iterable[Point], threshold: float = THRESHOLD) -> Iterator[Change]:
    """Yield the steps of every series: along its commits if it has several, or else its dates."""
    trusted = (p for p in points if _is_part_of_a_series(p) and _is_trusted(p.row))
    usable = sorted(trusted, key=lambda p: age_order(p.record))
    for axis, own in grouped(usable, lambda p: p.row.revision and p.row.revision.axis).items():
        case = case_keys((point.record for point in own), without=axis or None)
        keys = {
            p: (p.row.target, p.row.workload, p.row.metric, p.kind, case(p.record)) for p in own
        }
        for series in grouped(own, keys.__getitem__).values():
            newest = {p.row.revision.commit: p for p in series if p.row.revision}
            if along_commits := len(newest) > 1:
                by_id = {point.row.id: point for point in newest.values()}
                rows = in_commit_order([point.row for point in newest.values()])
                series = [by_id[row.id] for row in rows]
            for step in steps_among([point.row for point in series], threshold):
                ends = series[step.before], series[step.after]
                yield Change(*ends, step.ratio, along_commits, step.interleaved)


def unjudged_in(points: Iterable[Point]) -> int:
    """Count the records that could hide a step, since they failed or stayed disturbed."""
    rows = (point.row for point in points if _is_part_of_a_series(point))
    return len({row.id for row in rows if row.status in FAILURES or row.is_disturbed})


def _is_part_of_a_series(point: Point) -> bool:
    """Leave out a paired comparison's sides, which may be of any branch."""
    row = point.row
    is_uncommitted = row.revision and row.revision.commit.startswith(UNCOMMITTED)
    is_apart = row.evidence == "excluded" or point.record.is_paired or is_uncommitted
    return bool(row.date) and not is_apart


def _is_trusted(row: Row) -> bool:
    return (row.median or 0) > 0 and not row.is_disturbed


def steps_among(rows: Sequence[Row], threshold: float = THRESHOLD) -> list[RowStep]:
    """Find the steps in a series of rows. Those that failed or stayed disturbed have no say."""
    places = [index for index, row in enumerate(rows) if _is_trusted(row)]
    if len(places) < 2:
        return []
    medians = [rows[place].median or 1 for place in places]
    errors = [(rows[place].se or 0) / m for place, m in zip(places, medians, strict=True)]
    steps = []
    for index, ratio in steps_in(medians, threshold, statistics.median(errors)):
        before, after = places[index - 1], places[index]
        is_one_run = bool(rows[after].session) and rows[before].session == rows[after].session
        steps.append(RowStep(before, after, ratio, is_one_run))
    return steps


def in_commit_order(rows: Sequence[Row]) -> list[Row]:
    """Sort rows by their commits' places in history. Leave them if one is not known."""

    def depth(row: Row) -> float:
        if row.revision and row.revision.commit.startswith(UNCOMMITTED):
            return float("inf")
        return (row.revision and row.revision.depth) or 0

    return sorted(rows, key=depth) if all(map(depth, rows)) else list(rows)
