"""Findings in a case's series of results: its steps and drifts along commits or dates."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.changes import APART, Change, changes_in
from provenbench.analysis.diagnoses.finding import Finding
from provenbench.analysis.points import Point
from provenbench.model.numerals import rounded


def changes_along_commits(points: Sequence[Point]) -> Iterator[Finding]:
    for change in changes_in(point for point in points if point.row.revision):
        old, new = change.before.row.revision, change.after.row.revision
        if not (change.along_commits and old and new and new.axis):
            continue
        sides = " ".join(f"{new.axis}={revision.commit[:10]}" for revision in (old, new))
        sentence = _sentence(change, old.commit[:10], f"{new.commit[:10]} ({new.subject})")
        advice = f"Confirm it with `compare {sides} --measure`."
        yield Finding(change.kind, [change.before, change.after], sentence, advice)


def drifts_along_dates(points: Sequence[Point]) -> Iterator[Finding]:
    """Find drifts among old and new results. No comparison of two successive runs shows one."""
    for change in changes_in(points):
        if change.kind == "drift" and not change.along_commits:
            start, end = (str(point.row.date)[:19] for point in (change.before, change.after))
            sides = " ".join(f"{change.after.row.target}@{date}" for date in (start, end))
            advice = f"See what else differs between its ends, with `compare {sides}`."
            # The newer result comes first, and so gives the finding its evidence class.
            ends = [change.after, change.before]
            yield Finding("drift", ends, _sentence(change, start, end), advice)


def _sentence(change: Change, start: str, end: str) -> str:
    row, ratio = change.after.row, rounded(change.ratio)
    metric = "" if row.metric in ("time", "value") else f"({row.metric})"
    name = " ".join(filter(None, (row.workload, change.case, metric)))
    way = change.direction or ("higher" if change.ratio > 1 else "lower")
    what = f"gets {way} at {end}, to {ratio} times its level up to {start}"
    if change.kind == "drift":
        what = f"drifts {way} from {start} to {end}, in small steps that add up to {ratio} times"
    caveat = "" if change.interleaved else f" The two were {APART}."
    return f"{name} on {row.target} {what}.{caveat}"
