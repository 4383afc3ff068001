"""Divides one call's time among the stacks or kernels that a process's profile shows."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from provenbench.analysis.profiles import frames
from provenbench.analysis.profiles.frames import Frame, Stack
from provenbench.model import raw_frames, units
from provenbench.model.profile import Activity, Profile, ProfilerName, RawStack
from provenbench.records.record import Process, Record

_LEAST_SLEEP = 0.01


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
                found[process.round or 0] = _breakdown(
                    profile, _wall_ms(record, process, profile), self.profiler
                )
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
    calls: dict[str, float] = field(default_factory=dict)
    """How often each function or kernel runs, by its name."""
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


def _breakdown(profile: Profile, wall_ms: float, profiler: ProfilerName | None) -> Breakdown:
    breakdown = Breakdown(wall_ms)
    if "timelines" in profile:
        _add_timelines(breakdown, profile["timelines"])
        return breakdown
    stacks: Sequence[RawStack] = profile["stacks"] or [([], 1)]  # a short call may get no sample
    count = sum(weight for _, weight in stacks) or 1
    for name, calls in profile.get("call_counts", {}).items():
        name = frames.native_frame(name).name  # a function and its copies get one name
        breakdown.calls[name] = max(calls, breakdown.calls.get(name, 0))
    weight_cost = 1 if profiler == "callgrind" else wall_ms / count
    if use := profile.get("cpu_use"):
        # A suite's process makes many iterations, each of which gets its share.
        share = wall_ms / profile["wall_ms"] if profile.get("wall_ms") else 1
        unseen_ms = 0 if profile["has_kernel_samples"] else use["kernel_ms"]
        waiting_ms = max(0, profile.get("wall_ms", 0) - use["cpu_ms"])
        for frame, ms in ((frames.IN_KERNEL, unseen_ms), (frames.WAITING, waiting_ms)):
            if ms:
                breakdown.costs[frame,] = share * ms
        weight_cost = share * (use["cpu_ms"] - unseen_ms) / count
    if profiler in ("perf", "py-spy"):
        breakdown.sample_cost = weight_cost
    for raw, weight in _with_true_sleep(stacks, profile.get("asleep_share", 0)):
        breakdown.costs[frames.stack_of(raw)] += weight * weight_cost
    return breakdown


def _with_true_sleep(stacks: Sequence[RawStack], asleep_share: float) -> Sequence[RawStack]:
    """Weigh the samples anew, so that those in blocking calls make up the time spent asleep."""
    if asleep_share < _LEAST_SLEEP:
        return stacks
    count = sum(weight for _, weight in stacks)
    marks = [raw_frames.is_blocked(raw) for raw, _ in stacks]
    if not any(marks):
        marks = [raw_frames.is_blocked(raw, perhaps=True) for raw, _ in stacks]
    asleep = sum(weight for (_, weight), is_asleep in zip(stacks, marks, strict=True) if is_asleep)
    if asleep == count:
        return stacks
    factors = (1 - asleep_share) * count / (count - asleep), asleep_share * count / (asleep or 1)
    weighed = [(raw, w * factors[mark]) for (raw, w), mark in zip(stacks, marks, strict=True)]
    return weighed if asleep else [*weighed, ([(frames.WAITING.name, "")], asleep_share * count)]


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
    breakdown.calls = {frame.name: count / len(timelines) for frame, count in calls.items()}
    breakdown.gaps_ms = gaps_ms
    breakdown.timeline = timelines[busy_ns.index(statistics.median_low(busy_ns))]
