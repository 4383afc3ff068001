"""What a case's results say along its commits."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.changes import APART, changes_in
from provenbench.analysis.diagnoses.finding import Finding
from provenbench.analysis.points import Point
from provenbench.model.numerals import rounded


def steps(points: Sequence[Point]) -> Iterator[Finding]:
    for change in changes_in(point for point in points if point.row.revision):
        row, old, new = change.after.row, change.before.row.revision, change.after.row.revision
        if not (change.along_commits and old and new and new.axis):
            continue
        metric = "" if row.metric in ("time", "value") else f"({row.metric})"
        name = " ".join(filter(None, (row.workload, change.case, metric)))
        caveat = "" if change.interleaved else f" The two were {APART}."
        sides = " ".join(f"{new.axis}={revision.commit[:10]}" for revision in (old, new))
        yield Finding(
            "step",
            [change.before, change.after],
            f"{name} on {row.target} gets {'worse' if change.is_worse else 'better'} at "
            f"{new.commit[:10]} ({new.subject}), to {rounded(change.ratio)} times its level up to "
            f"{old.commit[:10]}.{caveat}",
            f"Confirm it with `compare {sides} --measure`.",
        )
