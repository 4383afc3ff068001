"""Divides one call's time among the stacks or kernels that a process's profile shows."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from provenbench.analysis.profiles import frames
from provenbench.analysis.profiles.frames import Frame, Stack
from provenbench.model import units
from provenbench.model.profile import Activity, Profile, ProfilerName
from provenbench.records.record import Process, Record


@dataclass(frozen=True)
class ProfiledSide:
    """One case on one side, after it was profiled."""

    name: str
    record: Record
    """Its times are of calls that no profiler slowed, except perf. It is never stored."""
    profiler: ProfilerName | None
    """None if the case failed before one was chosen."""
    profiles: Mapping[int, Profile]
    """By round."""

    @property
    def unit(self) -> str:
        return "instructions" if self.profiler == "callgrind" else "ms"

    def breakdowns(self) -> dict[int, "Breakdown"]:
        """Return the breakdown of each round whose profile found anything."""
        record, found = self.record, {}
        for process in (*record.processes, *(record.set_aside or [])):
            if profile := self.profiles.get(process.round or 0):
                found[process.round or 0] = _breakdown(profile, _wall_ms(record, process, profile))
        return {number: breakdown for number, breakdown in found.items() if breakdown.total}


@dataclass
class Breakdown:
    """The cost of one call in one process: in ms, or in instructions."""

    wall_ms: float
    costs: collections.defaultdict[Stack, float] = field(
        default_factory=lambda: collections.defaultdict(float)
    )
    sample_cost: float = 0.0
    """What one sample stands for. It is 0 if the profiler does not sample."""
    calls: dict[Frame, float] = field(default_factory=dict)
    gaps_ms: dict[Frame, float] = field(default_factory=dict)
    """How long the device was idle before each kernel's launches, while it was traced."""
    timeline: Sequence[Activity] = ()
    """The kernels and copies of a typical call."""

    @property
    def total(self) -> float:
        return sum(self.costs.values())


def frame_of(activity: Activity) -> Frame:
    return Frame(activity["name"], kind=activity["kind"])


def _wall_ms(record: Record, process: Process, profile: Profile) -> float:
    """Return a call's mean time, since a profile also covers the rare slow calls."""
    if "command" in record.conditions and "suite" not in record.conditions:
        return profile.get("wall_ms", 0.0)
    if "cpu_use" in profile and "wall_ms" not in profile:  # a workload around a program
        return 0.0
    median = statistics.median(process.samples["time"])
    in_ms = units.factor(record.metrics["time"].unit, "ms") or 1
    return median * in_ms * (process.mean_over_median or 1)


def _breakdown(profile: Profile, wall_ms: float) -> Breakdown:
    breakdown = Breakdown(wall_ms)
    if "timelines" in profile:
        _add_timelines(breakdown, profile["timelines"])
        return breakdown
    if not (count := sum(weight for _, weight in profile["stacks"])):
        return breakdown
    if "call_counts" in profile:
        for name, calls in profile["call_counts"].items():
            frame = frames.native_frame(name)
            breakdown.calls[frame] = max(calls, breakdown.calls.get(frame, 0))
    elif use := profile.get("cpu_use"):
        # A suite's process makes many iterations, each of which gets its share.
        share = wall_ms / profile["wall_ms"] if profile.get("wall_ms") else 1
        unseen_ms = 0 if profile["has_kernel_samples"] else use["kernel_ms"]
        waiting_ms = max(0, profile.get("wall_ms", 0) - use["cpu_ms"])
        for frame, ms in ((frames.IN_KERNEL, unseen_ms), (frames.WAITING, waiting_ms)):
            if ms:
                breakdown.costs[frame,] = share * ms
        breakdown.sample_cost = share * (use["cpu_ms"] - unseen_ms) / count
    else:
        breakdown.sample_cost = wall_ms / count
    for raw, weight in profile["stacks"]:
        cost = weight * breakdown.sample_cost if "call_counts" not in profile else weight
        breakdown.costs[frames.stack_of(map(tuple, raw))] += cost  # type: ignore[arg-type]
    return breakdown


def _add_timelines(breakdown: Breakdown, timelines: Sequence[Sequence[Activity]]) -> None:
    """Add each kernel's mean time in a call. The rest of a call's time is the device's idling.

    A tracer lengthens the gaps between launches, so the idling follows from the untraced calls.
    """
    calls, gaps_ms = collections.Counter[Frame](), collections.defaultdict[Frame, float](float)
    busy_ns = []
    for timeline in timelines:
        busy_until, idle_ns = 0, 0
        for activity in timeline:
            frame, gap_ns = frame_of(activity), max(0, activity["start_ns"] - busy_until)
            duration_ns = activity["end_ns"] - activity["start_ns"]
            breakdown.costs[frame,] += duration_ns / 1e6 / len(timelines)
            gaps_ms[frame] += gap_ns / 1e6 / len(timelines)
            calls[frame] += 1
            busy_until, idle_ns = max(busy_until, activity["end_ns"]), idle_ns + gap_ns
        busy_ns.append(busy_until - idle_ns)
    breakdown.costs[frames.IDLE,] = max(0, breakdown.wall_ms - statistics.fmean(busy_ns) / 1e6)
    breakdown.calls = {frame: count / len(timelines) for frame, count in calls.items()}
    breakdown.gaps_ms = gaps_ms
    breakdown.timeline = timelines[busy_ns.index(statistics.median_low(busy_ns))]
