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

    needs_warm_up = False
    """Whether a call must come between `start` and the first call that counts."""
    is_full = False
    """Whether further calls would add nothing."""

    def start(self) -> None:
        """Attach the profiler to this process."""
        return None

    def settle(self) -> None:
        """Wait until the profiler has dealt with the warm-up."""
        return None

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

        return CuptiTracer(clock, tools)
    if asked["profiler"] == "opencl":
        from provenbench.worker.profiling.opencl_events import EventTracer  # it imports pyopencl

        return EventTracer(clock, vars(backend)["queue"])
    from provenbench.worker.profiling.python_stacks import StackSampler

    return StackSampler(clock, tools, asked["rate_hz"])
