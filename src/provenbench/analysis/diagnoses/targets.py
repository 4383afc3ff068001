"""Cases on which targets do not rank as they do elsewhere."""

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence

from provenbench.analysis.ceilings import Ceilings, ceiling_of, ceilings_of
from provenbench.analysis.diagnoses.finding import Finding, and_others, listed, with_unit
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.intervals import quotient_estimate
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.verdict import THRESHOLD, judge

WIDE = 1.5
"""A tie is surprising between targets that are typically this many times apart."""
LEAD = 1.15
"""A target must win by this ratio for the case to count in an inversion."""

_Wins = dict[tuple[str, str], list[tuple[Point, Point]]]


def _cases(points: Sequence[Point]) -> list[list[Point]]:
    """Return each case's targets, fastest first, without work that left a target's device idle."""
    on_device = (
        point
        for point in points
        if not ceiling_of(point)
        and ran_on_its_target(point)
        and not (
            point.record.provenance.get("backend") == "numpy" and point.record.provenance["device"]
        )
    )
    cases = grouped(on_device, lambda point: (point.case, point.kind)).values()
    return [sorted(case, key=lambda point: point.cost) for case in cases if len(case) > 1]


def _wins(cases: list[list[Point]]) -> _Wins:
    """Return the cases that one target clearly wins against another, by (winner, loser)."""
    wins: _Wins = collections.defaultdict(list)
    for case in cases:
        for fast, slow in itertools.combinations(case, 2):
            ends = fast.median, fast.row.interval, slow.median, slow.row.interval
            if judge(quotient_estimate(*ends), fast.row.better).verdict == "worse":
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
    """Say which of the tied targets' ceilings tie as well."""
    probes = [ceilings.get(point.entry.target, {}) for point in tied]
    alike: dict[bool, list[str]] = {True: [], False: []}
    for name in (name for name in probes[0] if all(name in of_target for of_target in probes)):
        rates = [p[name].row.throughput or 1 / p[name].cost for p in probes]
        alike[max(rates) <= LEAD * min(rates)].append(name)
    if not alike[True]:
        return (
            f" It follows none of the probes: {listed(alike[False])} differ."
            if alike[False]
            else ""
        )
    rest = f", and not {listed(alike[False])}" if alike[False] else ""
    return f" It follows {listed(alike[True])}, on which their probes tie too{rest}."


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
