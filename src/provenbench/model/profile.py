"""How a process is to be profiled, and what its profiler found."""

from typing import Literal, NotRequired, TypedDict

ProfilerName = Literal["perf", "callgrind", "py-spy", "torch", "cupti", "opencl"]
METHODS: dict[ProfilerName, str] = {
    "perf": "CPU time, sampled by perf",
    "callgrind": "instructions, counted by Callgrind",
    "py-spy": "wall time, sampled by py-spy",
    "torch": "wall time, traced by PyTorch's profiler",
    "cupti": "device time, traced by CUPTI",
    "opencl": "device time, from OpenCL's events",
}
TOOLS = "profilers"
"""The folder, beside a job's file, to which the caller copies the host's profilers."""
MOST_PYTHON_HZ = 1200
"""py-spy's highest rate, which it reaches only without native frames."""

RawFrame = tuple[str, str]
"""A function's name, and its source file or its library."""
RawStack = tuple[list[RawFrame], float]
"""Frames from the outermost to the innermost, and their samples, time or instructions."""


class Profiling(TypedDict):
    """What a `Start` order adds for a profiled process."""

    profiler: ProfilerName
    seconds: float  # for which a Python workload's calls, or a suite's benchmark, are profiled
    rate_hz: NotRequired[int]  # the rest are py-spy's
    with_native: NotRequired[bool | None]  # with None, the process finds that out
    has_short_calls: NotRequired[bool]  # whether py-spy can afford more calls that do not count


class Activity(TypedDict):
    """One kernel or copy on a device."""

    kind: Literal["kernel", "copy"]
    name: str
    stream: int
    start_ns: int
    end_ns: int
    grid: NotRequired[list[int]]  # in blocks for CUDA, and in work-items for OpenCL
    block: NotRequired[list[int]]
    registers: NotRequired[int]  # for each thread
    shared_bytes: NotRequired[int]  # for each block
    bytes: NotRequired[int]  # of a copy


class CpuUse(TypedDict):
    """When a program ran, and how much CPU time it took. perf samples it from the host."""

    windows_ns: list[tuple[int, int]]  # each run's or call's start and end, by the monotonic clock
    cpu_ms: float
    kernel_ms: float  # the part of `cpu_ms` that was spent in the kernel


class Profile(TypedDict, total=False):
    """What a profiler found in one process."""

    stacks: list[RawStack]
    call_counts: dict[str, float]  # by function, in one call or run
    timelines: list[list[Activity]]  # one for each traced call
    cpu_use: CpuUse
    wall_ms: float  # of a command's run, less the time that it lost to other work
    has_kernel_samples: bool  # whether perf was allowed to sample the kernel
    has_set_up: bool  # whether a suite's symbols did not tell its benchmark from its other work
    with_native: bool  # whether py-spy took native frames
    has_native_work: bool  # whether native code, or sleeping, takes enough time to need those
    spied_calls: tuple[int, float]  # how many calls or runs py-spy sampled, and their time in ms
    asleep_share: float  # of a call, while py-spy was not attached


def from_zero(timeline: list[Activity]) -> list[Activity]:
    """Sort a timeline, and move it so that it starts at 0."""
    timeline.sort(key=lambda activity: activity["start_ns"])
    first_ns = timeline[0]["start_ns"] if timeline else 0
    for activity in timeline:
        activity["start_ns"] -= first_ns
        activity["end_ns"] -= first_ns
    return timeline
