"""Findings about measuring: the machine's state, and processes, repeats or commits that differ."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from provenbench.analysis.diagnoses.finding import Finding, and_others, listed, where, with_unit
from provenbench.analysis.efficiency import Share, shares_of
from provenbench.analysis.history import APART, Change, changes_in
from provenbench.analysis.points import Point, grouped
from provenbench.model import units
from provenbench.model.disturbance import main_causes
from provenbench.model.medians import median_interval
from provenbench.model.numerals import rounded

DISPATCH_RATIO = 3
"""A case is dispatch-bound if its wall time is more than this × its device time."""
CEILING_MARGIN = 1.1
NOISY = 0.05


def throttling(points: Sequence[Point]) -> Iterator[Finding]:
    def reasons(point: Point) -> list[list[str]]:
        return [why for p in point.record.processes if p.gpu and (why := p.gpu["throttled"])]

    if slowed := [point for point in points if reasons(point)]:
        throttled = reasons(slowed[0])
        yield Finding(
            "throttled",
            slowed,
            f"{where(slowed[0])} ran with a lowered GPU clock in {len(throttled)} of "
            f"{len(slowed[0].row.medians)} processes: {listed(sorted(set().union(*throttled)))}."
            f"{and_others(len(slowed))}",
            "Repeat it with the clocks locked below the limit, or with more cooling or power.",
        )


def dispatch(points: Sequence[Point]) -> Iterator[Finding]:
    """Find cases whose wall time is mostly spent outside the device."""
    ratios = {p: p.median / ms for p in points if (ms := p.row.device_median) and not p.ceiling}
    if bound := [point for point, ratio in ratios.items() if ratio > DISPATCH_RATIO]:
        point = max(bound, key=ratios.__getitem__)
        yield Finding(
            "dispatch-bound",
            bound,
            f"{where(point)} takes {with_unit(point)} of wall time, and only "
            f"{with_unit(point, point.row.device_median)} on the device's clock."
            f"{and_others(len(bound))} The figure says more about the host and driver.",
            "Enlarge or batch the case, and compare it with the time of an empty launch.",
        )


def swapped_directions(points: Sequence[Point]) -> Iterator[Finding]:
    """Find metrics whose `better` contradicts their unit."""
    both = {"lower", "higher"}
    if odd := [p for p in points if {p.row.better, units.usually_better(p.metric.unit)} == both]:
        yield Finding(
            "direction",
            odd,
            f"{where(odd[0])} is in {odd[0].metric.unit}, yet says that {odd[0].row.better} is "
            "better. If that is a slip, every verdict on it is reversed.",
            "Check `better` in its metric.",
        )


def disturbance(points: Sequence[Point]) -> Iterator[Finding]:
    if disturbed := [point for point in points if point.row.is_disturbed]:
        losses = [p.lost for point in disturbed for p in point.record.processes if p.disturbed]
        yield Finding(
            "busy",
            disturbed,
            f"{where(disturbed[0])} stayed disturbed, by {main_causes(losses) or 'other work'}, so "
            f"its time may be too long.{and_others(len(disturbed))}",
            "Stop the other work or raise the CPU quota, and repeat them with `run --force`. "
            "On a busy machine, use `compare --measure`.",
        )


def governor(points: Sequence[Point]) -> Iterator[Finding]:
    def name_of(point: Point) -> str:
        described = point.record.provenance.get("system", {}).get("cpu-scaling-governor")
        return str(point.record.conditions.get("governor") or described or "")

    if saving := [p for p in points if "powersave" in name_of(p) or "conservative" in name_of(p)]:
        yield Finding(
            "governor",
            saving,
            f"{saving[0].entry.target} was measured under the CPU governor `{name_of(saving[0])}`, "
            "which may keep the clock low during short cases.",
            "Set the `performance` governor and sweep again; `compare` then shows what it cost.",
        )


def _is_above(share: Share) -> bool:
    """Compare the slow end of the result's interval with the ceiling's fastest call."""
    point, ceiling = share.point, share.ceiling
    slowest = share.share * point.median / (point.row.ci_high or point.median)
    return slowest > CEILING_MARGIN * ceiling.median / (ceiling.row.min or ceiling.median)


def above_ceilings(points: Sequence[Point]) -> Iterator[Finding]:
    above = filter(_is_above, shares_of(list(points)))
    for group in grouped(above, lambda share: share.point.entry.place[:2]).values():
        worst = max(group, key=lambda share: share.share)
        yield Finding(
            "above-ceiling",
            [*(share.point for share in group), worst.ceiling],
            f"{where(worst.point)} claims {rounded(worst.rate)} {worst.ceiling.row.throughput_unit}"
            f": {worst.share:.1f}× what the `{worst.ceiling.ceiling}` probe reached there."
            f"{and_others(len(group))}",
            "Check its count of operations and bytes, and whether it uses units or a cache that "
            "the probe does not.",
        )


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
