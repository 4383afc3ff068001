"""Processes and repeats that disagree with each other."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from provenbench.analysis.diagnoses.finding import Finding, and_others, figure, listed, where
from provenbench.analysis.points import Point, grouped
from provenbench.model.medians import median_interval

NOISY = 0.05


def _strays(values: Sequence[float], least: float) -> list[float]:
    """Those more than `least` off the median, and far beyond the others' own spread."""
    if len(values) < 3:
        return []
    middle = statistics.median(values)
    spread = 1.48 * statistics.median(abs(value - middle) for value in values)
    return [v for v in values if abs(v - middle) > max(least * abs(middle), 8 * spread)]


def outliers(points: Sequence[Point]) -> Iterator[Finding]:
    if odd := [point for point in points if _strays(point.medians, 0.2)]:
        point = odd[0]
        strays = _strays(point.medians, 0.2)
        yield Finding(
            "outlier",
            odd,
            f"{where(point)} has {len(strays)} of {len(point.medians)} processes at "
            f"{listed([figure(point, v) for v in strays])}, against a median of {figure(point)}."
            f"{and_others(len(odd))} The median stands, but a mean would not.",
            "Repeat it on an idle machine. If the strays come back, the workload has two modes.",
        )


def odd_repeats(every: Sequence[Point], latest: Sequence[Point]) -> Iterator[Finding]:
    """Among three or more runs under one key, of which one is still the last word."""
    live = {point.record.id for point in latest}
    for runs in grouped(every, lambda p: (p.entry.target, p.case, p.record.key)).values():
        strays = _strays([point.row["median"] for point in runs], 0.1)
        if strays and any(point.record.id in live for point in runs):
            odd = [point for point in runs if point.row["median"] in strays]
            rest = [point for point in runs if point not in odd]
            yield Finding(
                "outlier",
                odd + rest,
                f"{where(odd[0])} gives {figure(odd[0])}, while its other runs give "
                f"{listed([figure(point) for point in rest])}.",
                "Look at that run's own samples and minimum, and repeat it: a few slow samples "
                "move a mean, and a slower machine moves the minimum too.",
            )


def _uncertainty(point: Point) -> float:
    values = [v for v in point.medians if v not in _strays(point.medians, 0.2)]
    low, high = median_interval(values) if len(values) > 2 else (0, 4 * (point.row["se"] or 0))
    return (high - low) / 2 / abs(point.row["median"]) if point.row["median"] else 0


def noise(points: Sequence[Point]) -> Iterator[Finding]:
    if noisy := sorted((p for p in points if _uncertainty(p) > NOISY), key=_uncertainty):
        yield Finding(
            "noisy",
            noisy[::-1],
            f"{where(noisy[-1])} is known only to ±{_uncertainty(noisy[-1]):.0%}"
            + f", and {len(noisy) - 1} more of its cases to worse than ±{NOISY:.0%}"
            * (len(noisy) > 1)
            + ". Smaller differences mean nothing here.",
            "Raise `protocol.processes` and `protocol.seconds`, or measure on an idle machine.",
        )


def _trend(point: Point) -> tuple[str, float, float] | None:
    values, third = point.medians, len(point.medians) // 3
    if len(values) < 6:
        return None
    signs = [(b > a) - (b < a) for a, b in itertools.combinations(values, 2)]
    first, last = statistics.median(values[:third]), statistics.median(values[-third:])
    # Kendall's tau, at levels that chance reaches in under one run in 300.
    if abs(statistics.fmean(signs)) >= (0.9 if len(values) < 10 else 0.7) and abs(
        last - first
    ) > 0.05 * abs(first):
        return "from its first processes to its last", first, last
    series = [process.samples[point.row["metric"]] for process in point.record.processes]
    halves = [
        (statistics.median(s[: len(s) // 2]), statistics.median(s[len(s) // 2 :]))
        for s in series
        if len(s) >= 8
    ]
    if len(halves) >= 6 and (
        all(b > 1.1 * a for a, b in halves) or all(a > 1.1 * b for a, b in halves)
    ):
        early, late = zip(*halves, strict=True)
        return "within every process", statistics.median(early), statistics.median(late)
    return None


def drifts(points: Sequence[Point]) -> Iterator[Finding]:
    if moving := [(point, trend) for point in points if (trend := _trend(point))]:
        point, (span, first, last) = moving[0]
        yield Finding(
            "drift",
            [point for point, _ in moving],
            f"{where(point)} moves steadily {span}, from {figure(point, first)} to "
            f"{figure(point, last)}.{and_others(len(moving))}",
            "Repeat it after a pause and watch clocks and temperature, to tell heat from state "
            "that builds up.",
        )
