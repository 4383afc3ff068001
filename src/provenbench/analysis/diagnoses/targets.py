"""Cases on which targets do not rank as they do elsewhere."""

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence

from provenbench.analysis.ceilings import Ceilings, ceilings_of, probe_of
from provenbench.analysis.diagnoses.finding import Finding, and_others, figure, listed
from provenbench.analysis.points import Point, grouped

TIE = 1.08
WIDE = 1.5
LEAD = 1.15

_Duels = dict[tuple[str, str], list[tuple[Point, Point]]]


def _cases(points: Sequence[Point]) -> list[list[Point]]:
    """Each case's targets, fastest first. numpy on a GPU's target says nothing about the GPU."""
    own = (
        point
        for point in points
        if not probe_of(point)
        and not (
            point.record.provenance.get("backend") == "numpy" and point.record.provenance["device"]
        )
    )
    cases = grouped(own, lambda point: (point.case, point.kind)).values()
    return [sorted(case, key=lambda point: point.cost) for case in cases if len(case) > 1]


def _duels(cases: list[list[Point]]) -> _Duels:
    """By (faster, slower)."""
    duels: _Duels = collections.defaultdict(list)
    for case in cases:
        for fast, slow in itertools.combinations(case, 2):
            if slow.cost > TIE * fast.cost:
                duels[fast.entry.target, slow.entry.target].append((fast, slow))
    return duels


def plateaus(points: Sequence[Point]) -> Iterator[Finding]:
    cases = _cases(points)
    duels = _duels(cases)
    leads = {
        pair: statistics.median(slow.cost / fast.cost for fast, slow in won)
        for pair, won in duels.items()
        if len(won) > len(duels.get(pair[::-1], ()))
    }

    def gap(tied: list[Point]) -> tuple[float, tuple[str, str]]:
        pairs = itertools.permutations((point.entry.target for point in tied), 2)
        return max(((leads.get(pair, 1), pair) for pair in pairs), default=(1, ("", "")))

    ties = []
    for case in cases:
        windows = ([p for p in case if low.cost <= p.cost <= TIE * low.cost] for low in case)
        if surprising := [window for window in windows if gap(window)[0] >= WIDE]:
            ties.append(max(surprising, key=len))
    for group in grouped(ties, lambda tied: tied[0].row["workload"]).values():
        tied = max(group, key=len)
        lead, (fast, slow) = gap(tied)
        yield Finding(
            "plateau",
            [point for case in group for point in case],
            f"{listed([p.entry.target for p in tied])} tie on {tied[0].name} ({figure(tied[0])} to "
            f"{figure(tied[-1])}), though {fast} is typically {lead:.1f}× as fast as {slow} where "
            f"they differ. Something that they share may be the limit.{and_others(len(group))}"
            f"{_followed(tied, ceilings_of(points))}",
            "Enlarge the case, and change one shared part at a time (host CPU, transfers, disk, "
            "a frame cap), to see which one the figure follows.",
        )


def _followed(tied: list[Point], ceilings: Ceilings) -> str:
    """Which of their probes tie as well."""
    own = [ceilings.get(point.entry.target, {}) for point in tied]
    alike: dict[bool, list[str]] = {True: [], False: []}
    for name in (name for name in own[0] if all(name in probes for probes in own)):
        rates = [probes[name].row["throughput"] or 1 / probes[name].cost for probes in own]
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
    duels = {
        pair: [
            (fast, slow)
            for fast, slow in won
            if slow.cost > LEAD * fast.cost and _apart(fast, slow)
        ]
        for pair, won in _duels(_cases(points)).items()
    }
    for (weak, strong), upsets in duels.items():
        usual = duels.get((strong, weak), [])
        if not upsets or len(usual) < 2 * len(upsets):
            continue
        lead = statistics.median(slow.cost / fast.cost for fast, slow in usual)
        for group in grouped(upsets, lambda duel: duel[0].row["workload"]).values():
            fast, slow = max(group, key=lambda duel: duel[1].cost / duel[0].cost)
            yield Finding(
                "inversion",
                [point for duel in group for point in duel],
                f"{weak} beats {strong} on {fast.name} ({figure(fast)} against {figure(slow)}), "
                f"though it is typically {lead:.1f}× slower on {len(usual)} other cases."
                f"{and_others(len(group))}",
                "Repeat both with `run --force`; then compare their routes, precisions and device "
                "times, and try the sizes on either side.",
            )


def _apart(one: Point, other: Point) -> bool:
    low, high = (
        [p.row["median"] if p.row[end] is None else p.row[end] for p in (one, other)]
        for end in ("ci_low", "ci_high")
    )
    return bool(max(low) > min(high))
