"""Findings across cases: axes that change too little or too suddenly, and targets out of rank."""

import collections
import itertools
import math
import re
import statistics
from collections.abc import Iterator, Sequence

from provenbench.analysis.bounds import ceilings_followed
from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.diagnoses.finding import Finding, and_others, listed, with_unit
from provenbench.analysis.efficiency import Ceilings, ceilings_of
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.verdict import THRESHOLD, judge
from provenbench.model import units
from provenbench.model.judging import CANDIDATE_AXIS
from provenbench.records.record import key_of_values
from provenbench.study.cases import COMPARATOR_AXIS

TIE = 1.04
"""An axis changes nothing if its worst result is within this factor of its best."""
CLIFF = 2.0
"""A cliff is this many times worse than the change in size explains."""
_DATA_TYPE = re.compile(r"precision|d(ata)?.?type|^type$", re.IGNORECASE)
WIDE = 1.5
"""A tie is surprising between targets that are typically this many times apart."""
LEAD = 1.15
"""A target must win by this ratio for the case to count in an inversion."""

_Wins = dict[tuple[str, str], list[tuple[Point, Point]]]


def _slices(points: Sequence[Point]) -> Iterator[tuple[str, list[Point]]]:
    """Yield each run of cases that differ in one axis alone.

    The count of a scaling study is no size, and has a separate diagnosis.
    """
    kept = [point for point in points if not (point.ceiling or point.row.oversubscribed)]
    seen = {(p.row.workload, axis, value) for p in kept for axis, value in p.record.axes.items()}
    counts = collections.Counter(value[:2] for value in seen)
    along = ((a, p) for p in kept for a in p.record.axes if counts[p.row.workload, a] > 1)

    def rest(item: tuple[str, Point]) -> tuple[object, ...]:
        axis, point = item
        others = key_of_values(point.row.axes, without=axis)
        return axis, point.row.target, point.row.workload, point.case[2:], others

    for items in grouped(along, rest).values():
        axis, run = items[0][0], [point for _, point in items]
        is_count = any(point.entry.scaling and point.entry.scaling.axis == axis for point in run)
        if not is_count and len({point.row.axes[axis] for point in run}) == len(run) > 1:
            yield axis, run


def _sizes(axis: str, run: list[Point]) -> list[float] | None:
    values = [point.row.axes[axis] for point in run]
    sizes = [float(v) for v in values if type(v) in (int, float) and float(v) > 0]
    return sizes if len(sizes) == len(run) else None


def _work(run: list[Point]) -> list[float] | None:
    work = [p.record.about.get("flops") or p.record.about.get("bytes") or 0 for p in run]
    return work if all(work) else None


def _should_matter(axis: str, run: list[Point]) -> bool:
    """Return whether a tie is suspicious. Implementations, commits and equal work may tie."""
    build_ref = str(run[0].record.conditions.get("build ref"))
    if axis in (COMPARATOR_AXIS, CANDIDATE_AXIS) or f"{{{axis}}}" in build_ref:
        return False
    if _DATA_TYPE.search(axis):
        return True
    if amounts := _work(run) or _sizes(axis, run):
        return units.is_time(run[0].metric.unit) and max(amounts) >= 2 * min(amounts)
    return len(run) >= 3


def idle_axes(points: Sequence[Point]) -> Iterator[Finding]:
    """Find axes whose values should change the result, and do not."""
    idle = [
        (axis, run)
        for axis, run in _slices(points)
        if max(p.cost for p in run) <= TIE * min(p.cost for p in run) and _should_matter(axis, run)
    ]
    for (axis, _), group in grouped(idle, lambda item: (item[0], item[1][0].row.workload)).items():
        run = group[0][1]
        spread = max(p.cost for p in run) / min(p.cost for p in run) - 1
        rests = dict.fromkeys(
            ", ".join(f"{n}={v}" for n, v in points[0].record.axes.items() if n != axis)
            for _, points in group
        )
        yield Finding(
            "plateau",
            [point for _, points in group for point in points],
            f"`{axis}` changes nothing in {run[0].row.workload} on {run[0].entry.target}"
            + (f", for {listed(list(rests))}" if any(rests) else "")
            + f": {listed([str(p.row.axes[axis]) for p in run])} lie within {spread:.2%} "
            f"of each other, at {with_unit(run[0])}. "
            "The label may not be what ran, or something else is the limit.",
            f"Check in the program's own log that each `{axis}` reaches it, and try a value that "
            "must change the time or fail.",
        )


def cliffs(points: Sequence[Point]) -> Iterator[Finding]:
    """Find steps between neighbouring sizes that the change in size does not explain."""
    steps = [step for axis, run in _slices(points) for step in _cliffs_in(axis, run)]
    for group in grouped(steps, lambda step: step[2].entry.place[:2]).values():
        excess, axis, before, after = max(group, key=lambda step: step[0])
        yield Finding(
            "cliff",
            [point for step in group for point in step[2:]],
            f"{after.name} on {after.entry.target} gives {with_unit(after)}, "
            f"against {with_unit(before)} at {axis}={before.row.axes[axis]}: "
            f"{excess:.1f}× worse than the change in size explains.{and_others(len(group))}",
            "Measure the sizes between the two, and see whether the edge lies at a cache's size, "
            "an alignment or a change of route.",
        )


def _cliffs_in(axis: str, run: list[Point]) -> Iterator[tuple[float, str, Point, Point]]:
    is_time, work = units.is_time(run[0].metric.unit), _work(run)
    shapes = all(re.fullmatch(r"\d+(x\d+)+|square-\d+", str(p.row.axes[axis])) for p in run)
    sizes = _sizes(axis, run) or (work if shapes else None)
    if not sizes or len(set(sizes)) < len(sizes):
        return
    amounts = work if work and is_time and len(set(work)) == len(work) else sizes
    ordered = sorted(zip(amounts, run, strict=True), key=lambda pair: pair[0])
    steps = [(b / a, q.cost / p.cost, p, q) for (a, p), (b, q) in itertools.pairwise(ordered)]
    powers = sorted(math.log(slower) / math.log(larger) for larger, slower, *_ in steps)
    for larger, slower, before, after in steps:
        # With no count of the work, the other steps show how the cost grows; at most as a cube.
        seen = powers[-2] if len(powers) > 1 else 3
        power = 1 if amounts is work else min(3, max(seen, int(is_time)))
        if (excess := slower / larger**power) > CLIFF:
            yield excess, axis, before, after


def _cases(points: Sequence[Point]) -> list[list[Point]]:
    """Return each case's targets, fastest first, without work that left a target's device idle."""

    def uses_its_device(point: Point) -> bool:
        provenance = point.record.provenance
        leaves_it_idle = provenance.get("backend") == "numpy" and provenance["device"]
        return point.ran_on_its_target and not leaves_it_idle

    on_device = (point for point in points if not point.ceiling and uses_its_device(point))
    cases = grouped(on_device, lambda point: (point.case, point.kind)).values()
    return [sorted(case, key=lambda point: point.cost) for case in cases if len(case) > 1]


def _wins(cases: list[list[Point]]) -> _Wins:
    """Return the cases that one target clearly wins against another, by (winner, loser)."""
    wins: _Wins = collections.defaultdict(list)
    for case in cases:
        for fast, slow in itertools.combinations(case, 2):
            is_positive = min(*fast.measured.medians, *slow.measured.medians) > 0
            estimate = is_positive and estimate_between(fast, slow)
            if estimate and judge(estimate, fast.row.better).verdict == "worse":
                wins[fast.entry.target, slow.entry.target].append((fast, slow))
    return wins


def plateaus(points: Sequence[Point]) -> Iterator[Finding]:
    """Find cases on which targets tie that differ widely elsewhere."""
    cases = _cases(points)
    wins = _wins(cases)
    leads = {
        pair: statistics.median(slow.cost / fast.cost for fast, slow in won)
        for pair, won in wins.items()
        if len(won) > len(wins.get(pair[::-1], ()))
    }

    def gap(tied: list[Point]) -> tuple[float, tuple[str, str]]:
        pairs = itertools.permutations((point.entry.target for point in tied), 2)
        return max(((leads.get(pair, 1), pair) for pair in pairs), default=(1, ("", "")))

    ties = []
    for case in cases:
        windows = ([p for p in case if 0 <= p.cost / low.cost - 1 <= THRESHOLD] for low in case)
        if surprising := [window for window in windows if gap(window)[0] >= WIDE]:
            ties.append(max(surprising, key=len))
    for group in grouped(ties, lambda tied: tied[0].row.workload).values():
        tied = max(group, key=len)
        lead, (fast, slow) = gap(tied)
        yield Finding(
            "plateau",
            [point for case in group for point in case],
            f"{listed([p.entry.target for p in tied])} tie on {tied[0].name} "
            f"({with_unit(tied[0])} to {with_unit(tied[-1])}), though {fast} is typically "
            f"{lead:.1f}× as fast as {slow} where they differ. "
            f"Something that they share may be the limit.{and_others(len(group))}"
            f"{_followed(tied, ceilings_of(points))}",
            "Enlarge the case, and change one shared part at a time (host CPU, transfers, disk, "
            "a frame cap), to see which one the figure follows.",
        )


def _followed(tied: list[Point], ceilings: Ceilings) -> str:
    """Name the ceilings whose ratios between the tied targets match the case's."""
    tying, apart = (listed(names) if names else "" for names in ceilings_followed(tied, ceilings))
    if not tying:
        return f" It follows none of the probes: {apart} differ." if apart else ""
    rest = f", and not {apart}" if apart else ""
    return f" It follows {tying}, on which their probes tie too{rest}."


def inversions(points: Sequence[Point]) -> Iterator[Finding]:
    """Find cases that a target wins against one that it usually loses to."""
    wins = {
        pair: [(fast, slow) for fast, slow in won if slow.cost > LEAD * fast.cost]
        for pair, won in _wins(_cases(points)).items()
    }
    for (weak, strong), upsets in wins.items():
        usual = wins.get((strong, weak), [])
        if not upsets or len(usual) < 2 * len(upsets):
            continue
        lead = statistics.median(slow.cost / fast.cost for fast, slow in usual)
        for group in grouped(upsets, lambda win: win[0].row.workload).values():
            fast, slow = max(group, key=lambda win: win[1].cost / win[0].cost)
            yield Finding(
                "inversion",
                [point for win in group for point in win],
                f"{weak} beats {strong} on {fast.name} "
                f"({with_unit(fast)} against {with_unit(slow)}), "
                f"though it is typically {lead:.1f}× slower on {len(usual)} other cases."
                f"{and_others(len(group))}",
                "Repeat both with `run --force`; then compare their routes, precisions and device "
                "times, and try the sizes on either side.",
            )
