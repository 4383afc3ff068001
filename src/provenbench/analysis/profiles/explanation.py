"""One case's explanation: the cost of each function or kernel, and which of them are the cause."""

import collections
import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from provenbench.analysis.bounds import Bound, bound_of, ceilings_followed
from provenbench.analysis.efficiency import Ceilings
from provenbench.analysis.points import Point, stored_points
from provenbench.analysis.profiles.breakdown import ProfiledSide, frame_of
from provenbench.analysis.profiles.changes import LEAST_SHARE, Change, Rounds
from provenbench.analysis.profiles.frames import IDLE, UNKNOWN, Frame, Stack
from provenbench.model.profile import METHODS, Activity
from provenbench.model.raw_frames import C_RUNTIME
from provenbench.records.evidence import Entry
from provenbench.records.record import WITH_FIGURES

MOST_CAUSES = 3
_NEARLY_ALL, _MOST = 0.8, 0.6
"""Shares of a difference: enough to stop naming causes, and enough to call them the cause."""
_TOO_MUCH = 1.5
"""A cause of this many times the difference is named with the changes that offset it."""


@dataclass(frozen=True)
class Explanation:
    workload: str
    case: str
    """The case's name, without the axis of the sides."""
    sides: Sequence[ProfiledSide]
    """A, and perhaps B."""
    rounds: Rounds
    """It is empty if a side failed, or if the profiler took no sample."""
    ceilings: Ceilings

    @property
    def is_comparison(self) -> bool:
        return len(self.sides) > 1

    @property
    def unit(self) -> str:
        return self.sides[0].unit

    @property
    def method(self) -> str:
        """What was measured, and by which profiler or profilers."""
        return " and ".join(dict.fromkeys(METHODS[s.profiler] for s in self.sides if s.profiler))

    @property
    def is_on_device(self) -> bool:
        """Whether the rows are a device's kernels and copies, as side A's profile shows."""
        return self.idle_ms(0) is not None

    @property
    def failed(self) -> list[ProfiledSide]:
        return [side for side in self.sides if side.record.status not in WITH_FIGURES]

    @functools.cached_property
    def points(self) -> list[Point]:
        """Each side's first metric, with its provenance."""
        entries = (Entry(side.record, side.record.target, "current") for side in self.sides)
        return [stored_points([entry])[0] for entry in entries]

    @functools.cached_property
    def total(self) -> Change:
        return self.rounds.total()

    @functools.cached_property
    def wall(self) -> Change:
        return self.rounds.total(lambda breakdown: breakdown.wall_ms)

    @functools.cached_property
    def own_costs(self) -> dict[Frame, Change]:
        """Each frame's cost without its callees: the largest change first, or the largest cost."""
        changes = self.rounds.changes(lambda stack: stack[-1:]) if self.rounds else {}
        return dict(sorted(changes.items(), key=lambda item: (-abs(item[1].amount), item[0].name)))

    @functools.cached_property
    def costs_with_callees(self) -> dict[Frame, Change]:
        return self.rounds.changes(set)

    @functools.cached_property
    def stacks(self) -> list[dict[Stack, float]]:
        """The cost of each stack, for each side."""
        return [self.rounds.mean_costs(side) for side in range(len(self.sides))]

    @functools.cached_property
    def sure(self) -> dict[Frame, Change]:
        return {frame: change for frame, change in self.own_costs.items() if change.is_sure}

    @functools.cached_property
    def causes(self) -> list[Frame]:
        """The fewest sure changes that account for the difference.

        Changes that cancel, as a renamed function's do, are no cause of a difference.
        """
        if not self.sure:
            return []
        difference, net = self.total.amount, sum(change.amount for change in self.sure.values())
        least = LEAST_SHARE * max(self.total[:2])
        moved = sum(abs(change.amount) for change in self.sure.values())
        is_clear = self.total.is_sure or abs(net) > moved / 2
        if net * difference <= 0 or min(abs(net), abs(difference)) < least or not is_clear:
            return []
        exchanged = [frame for frames in self.exchanged for frame in frames]
        if all(self.exchanged) and _NEARLY_ALL <= self.share_of_difference(exchanged) <= _TOO_MUCH:
            return exchanged
        causes, share = [], 0.0
        for frame, change in list(self.sure.items())[:MOST_CAUSES]:
            causes.append(frame)
            share += change.amount / difference
            if _NEARLY_ALL <= share <= _TOO_MUCH:
                break
        return causes if share > 0 else []

    @property
    def exchanged(self) -> tuple[list[Frame], list[Frame]]:
        """The functions or kernels that surely run only in A, and those that run only in B."""
        changes = [(frame, change) for frame, change in self.sure.items() if frame != IDLE]
        return [f for f, c in changes if not c.b], [f for f, c in changes if not c.a]

    def share_of_difference(self, frames: Sequence[Frame]) -> float:
        return sum(self.own_costs[frame].amount for frame in frames) / self.total.amount

    @property
    def is_spread(self) -> bool:
        """Whether the sides surely differ by far more than the causes account for."""
        total = self.total
        if not total.is_sure or total.low is None or total.high is None:
            return False
        least_difference = min(total.low, total.high, key=abs)
        return sum(self.own_costs[f].amount for f in self.causes) / least_difference < _MOST

    def caller_of(self, cause: Frame) -> Frame | None:
        """Return the caller whose calls hold most of a function's change, where that helps.

        It helps if the function has several callers, or is in another library than that caller.
        Callers within the C library, and native callers below Python code, are passed over.
        """
        by_caller = collections.defaultdict[Frame, float](float)
        change = self.own_costs[cause]
        for whole, costs in zip((-change.a, change.b), self.stacks, strict=True):
            called = [(_caller_in(s), cost) for s, cost in costs.items() if s[-1] == cause]
            known = [(caller, cost) for caller, cost in called if caller]  # unwinding may fail
            known_cost = sum(cost for _, cost in known)
            for caller, cost in known:
                by_caller[caller] += whole * cost / known_cost / change.amount
        main = max(by_caller, key=by_caller.__getitem__, default=None)
        if not main or by_caller[main] < _NEARLY_ALL:
            return None
        return main if len(by_caller) > 1 or main.file != cause.file else None

    @functools.cached_property
    def enclosing(self) -> Frame | None:
        """The smallest function whose callees hold nearly all of a difference that is spread."""
        total = self.total
        if not self.is_spread:
            return None
        roots = {stack[0] for costs in self.stacks for stack in costs}
        holding = {
            frame: max(change[:2])
            for frame, change in self.costs_with_callees.items()
            if change.is_sure and change.amount / total.amount >= _NEARLY_ALL
            if min(change[:2]) < _MOST * min(total[:2]) and frame not in roots
        }
        return min(holding, key=holding.__getitem__, default=None)

    def calls(self, side: int, frame: Frame) -> float | None:
        """Return how often a call runs a function or kernel, if the profiler counts that."""
        counts = [breakdown.calls for breakdown in self.rounds.side(side)]
        if not any(counts) or frame in (IDLE, UNKNOWN):
            return None
        count = statistics.median(found.get(frame.name, 0) for found in counts)
        return int(count) if count == int(count) else count

    def gap_ms(self, side: int, frame: Frame) -> float | None:
        gaps = [b.gaps_ms[frame] for b in self.rounds.side(side) if frame in b.gaps_ms]
        return statistics.median(gaps) if gaps else None

    def timeline(self, side: int) -> Sequence[Activity]:
        """Return the kernels and copies of a typical call."""
        by_time = sorted(self.rounds.side(side), key=lambda breakdown: breakdown.total)
        return by_time[len(by_time) // 2].timeline

    @functools.cached_property
    def launches(self) -> list[dict[Frame, Activity]]:
        """For each side, the longest launch of each kernel, and the longest copy of each kind."""
        timelines = map(self.timeline, range(len(self.sides)))
        by_time = (sorted(t, key=lambda a: a["end_ns"] - a["start_ns"]) for t in timelines)
        return [{frame_of(activity): activity for activity in timeline} for timeline in by_time]

    def idle_ms(self, side: int) -> float | None:
        return self.stacks[side].get((IDLE,))

    def bound(self, side: int) -> Bound | None:
        idle_ms, wall_ms = self.idle_ms(side), self.wall[side]
        is_call = "command" not in self.sides[side].record.conditions  # a program has other work
        idle_share = idle_ms / wall_ms if idle_ms is not None and wall_ms and is_call else None
        return bound_of(self.points[side], self.ceilings, idle_share)

    def ceilings_followed(self) -> tuple[list[str], list[str]]:
        """For two targets: the ceilings whose ratio matches the case's, and the other ceilings."""
        if len({point.entry.target for point in self.points}) < 2:
            return [], []
        return ceilings_followed(self.points, self.ceilings)


def _caller_in(stack: Stack) -> Frame | None:
    callers = [frame for frame in stack[:-1] if not C_RUNTIME.fullmatch(frame.file)]
    return next(reversed([frame for frame in callers if frame.module] or callers), None)


def explained(case: str, sides: Sequence[ProfiledSide], ceilings: Ceilings) -> Explanation:
    rounds = Rounds([side.breakdowns() for side in sides])
    return Explanation(sides[0].record.workload, case, sides, rounds, ceilings)
