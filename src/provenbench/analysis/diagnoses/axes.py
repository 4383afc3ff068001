"""Axes that change a result too little, or too suddenly."""

import collections
import itertools
import math
import re
from collections.abc import Iterator, Sequence

from provenbench.analysis.ceilings import ceiling_of
from provenbench.analysis.diagnoses.finding import Finding, and_others, listed, with_unit
from provenbench.analysis.points import Point, grouped
from provenbench.model import units
from provenbench.model.judging import CANDIDATE_AXIS
from provenbench.records.identity import key_of_values
from provenbench.study.cases import COMPARATOR_AXIS

TIE = 1.04
"""An axis changes nothing if its worst result is within this factor of its best."""
CLIFF = 2.0
"""A cliff is this many times worse than the change in size explains."""
_DATA_TYPE = re.compile(r"precision|d(ata)?.?type|^type$", re.IGNORECASE)


def _slices(points: Sequence[Point]) -> Iterator[tuple[str, list[Point]]]:
    """Yield each run of cases that differ in one axis alone."""
    kept = [point for point in points if not ceiling_of(point)]
    seen = {(p.row.workload, axis, value) for p in kept for axis, value in p.record.axes.items()}
    counts = collections.Counter(value[:2] for value in seen)
    along = ((a, p) for p in kept for a in p.record.axes if counts[p.row.workload, a] > 1)

    def rest(item: tuple[str, Point]) -> tuple[object, ...]:
        axis, point = item
        others = key_of_values(point.row.axes, without=axis)
        return axis, point.row.target, point.row.workload, point.case[2:], others

    for items in grouped(along, rest).values():
        axis, run = items[0][0], [point for _, point in items]
        if len({point.row.axes[axis] for point in run}) == len(run) > 1:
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
    powers = sorted(
        (math.log(slower) / math.log(larger) for larger, slower, *_ in steps), reverse=True
    )
    for larger, slower, before, after in steps:
        # With no count of the work, the other steps show how the cost grows; at most as a cube.
        seen = powers[1] if len(powers) > 1 else 3
        power = 1 if amounts is work else min(3, max(seen, int(is_time)))
        if (excess := slower / larger**power) > CLIFF:
            yield excess, axis, before, after
