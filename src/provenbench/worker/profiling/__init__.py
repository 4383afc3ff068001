"""Drives existing profilers from within a worker. Each gives a `model.profile.Profile`."""

from __future__ import annotations

import abc
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from provenbench.model.profile import Profile, Profiling

if TYPE_CHECKING:  # a command's supervisor imports this package, and needs no numpy
    from provenbench.worker.backends import Backend
    from provenbench.worker.timing.clocks import Clock


class CallProfiler(abc.ABC):
    """Profiles the calls that go through `time`, and none of the work between those calls."""

    is_done = False
    """Whether it has had enough calls. The first calls may be its warm-up."""

    @abc.abstractmethod
    def time(self, call: Callable[[], object]) -> float:
        """Make a call as `Clock.time` does. The profiler lengthens the time that is returned."""

    @abc.abstractmethod
    def profile(self) -> Profile:
        """Return what was found in the calls."""

    def close(self) -> None:
        """Detach the profiler."""
        return None


def profiler_for(asked: Profiling, backend: Backend, clock: Clock, tools: Path) -> CallProfiler:
    """Make a profiler for this process. `tools` is the folder with the host's profilers."""
    if asked["profiler"] == "cupti":
        from provenbench.worker.profiling.cupti import CuptiTracer

        return CuptiTracer(clock, asked["seconds"], tools)
    if asked["profiler"] == "perf":
        from provenbench.worker.profiling.call_windows import CallWindows

        return CallWindows(clock, asked["seconds"])
    if asked["profiler"] == "torch":
        from provenbench.worker.profiling.torch_operators import OperatorTracer

        return OperatorTracer(clock, asked["seconds"])
    if asked["profiler"] == "opencl":
        from provenbench.worker.profiling.opencl_events import EventTracer  # it imports pyopencl

        return EventTracer(clock, asked["seconds"], vars(backend)["queue"])
    from provenbench.worker.profiling.python_stacks import StackSampler

    return StackSampler(clock, asked, tools)
