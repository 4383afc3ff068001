"""Findings within one case: processes, repeats, commits and dates that disagree."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from provenbench.analysis.diagnoses.finding import Finding, and_others, listed, where, with_unit
from provenbench.analysis.history import APART, Change, changes_in
from provenbench.analysis.points import Point, grouped
from provenbench.model.medians import median_interval
from provenbench.model.numerals import rounded

NOISY = 0.05


def _strays(values: Sequence[float], least: float) -> list[float]:
    """Return the values over a share `least` off the median, and far outside the others' spread."""
    if len(values) < 3:
        return []
    middle = statistics.median(values)
    spread = 1.48 * statistics.median(abs(value - middle) for value in values)
    return [v for v in values if abs(v - middle) > max(least * abs(middle), 8 * spread)]


def outliers(points: Sequence[Point]) -> Iterator[Finding]:
    if odd := [point for point in points if _strays(point.row.medians, 0.2)]:
        point = odd[0]
        strays = _strays(point.row.medians, 0.2)
        yield Finding(
            "outlier",
            odd,
            f"{where(point)} has {len(strays)} of {len(point.row.medians)} processes at "
            f"{listed([with_unit(point, v) for v in strays])}, "
            f"against a median of {with_unit(point)}.{and_others(len(odd))} "
            "The median stands, but a mean would not.",
            "Repeat it on an idle machine. If the strays come back, the workload has two modes.",
        )


def odd_repeats(every: Sequence[Point], latest: Sequence[Point]) -> Iterator[Finding]:
    """Find a stray among three or more runs of one key, if one of them is among the `latest`."""
    live = {point.record.id for point in latest}
    for runs in grouped(every, lambda p: (p.entry.target, p.case, p.record.key)).values():
        strays = _strays([point.median for point in runs], 0.1)
        if strays and any(point.record.id in live for point in runs):
            odd = [point for point in runs if point.median in strays]
            rest = [point for point in runs if point not in odd]
            yield Finding(
                "outlier",
                odd + rest,
                f"{where(odd[0])} gives {with_unit(odd[0])}, while its other runs give "
                f"{listed([with_unit(point) for point in rest])}.",
                "Look at that run's own samples and minimum, and repeat it: a few slow samples "
                "move a mean, and a slower machine moves the minimum too.",
            )


def _uncertainty(point: Point) -> float:
    values = [v for v in point.row.medians if v not in _strays(point.row.medians, 0.2)]
    low, high = median_interval(values) if len(values) > 2 else (0, 4 * (point.row.se or 0))
    return (high - low) / 2 / abs(point.median) if point.median else 0


def noise(points: Sequence[Point]) -> Iterator[Finding]:
    if noisy := sorted((p for p in points if _uncertainty(p) > NOISY), key=_uncertainty):
        more = f", and {len(noisy) - 1} more of its cases to worse than ±{NOISY:.0%}"
        yield Finding(
            "noisy",
            noisy[::-1],
            f"{where(noisy[-1])} is known only to ±{_uncertainty(noisy[-1]):.0%}"
            f"{more if len(noisy) > 1 else ''}. Smaller differences mean nothing here.",
            "Raise `protocol.processes` and `protocol.seconds`, or measure on an idle machine.",
        )


def _trend(point: Point) -> tuple[str, float, float] | None:
    """Return over what span the times move steadily, and from which value to which."""
    values, third = point.row.medians, len(point.row.medians) // 3
    if len(values) < 6:
        return None
    signs = [(b > a) - (b < a) for a, b in itertools.combinations(values, 2)]
    first, last = statistics.median(values[:third]), statistics.median(values[-third:])
    # Kendall's tau, at levels that chance reaches in under one run in 300.
    is_steady = abs(statistics.fmean(signs)) >= (0.9 if len(values) < 10 else 0.7)
    if is_steady and abs(last - first) > 0.05 * abs(first):
        return "from its first processes to its last", first, last
    halves = [
        (statistics.median(s[: len(s) // 2]), statistics.median(s[len(s) // 2 :]))
        for s in point.samples
        if len(s) >= 8
    ]
    moves = all(b > 1.1 * a for a, b in halves) or all(a > 1.1 * b for a, b in halves)
    if len(halves) >= 6 and moves:
        early, late = zip(*halves, strict=True)
        return "within every process", statistics.median(early), statistics.median(late)
    return None


def drifts(points: Sequence[Point]) -> Iterator[Finding]:
    if moving := [(point, trend) for point in points if (trend := _trend(point))]:
        point, (span, first, last) = moving[0]
        yield Finding(
            "drift",
            [point for point, _ in moving],
            f"{where(point)} moves steadily {span}, from {with_unit(point, first)} to "
            f"{with_unit(point, last)}.{and_others(len(moving))}",
            "Repeat it after a pause and watch clocks and temperature, to tell heat from state "
            "that builds up.",
        )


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
