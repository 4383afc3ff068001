"""What the tracers of CUDA and OpenCL share: a timeline of the device's work for each call."""

import abc
import time
from collections.abc import Callable

from provenbench.model.profile import Activity, Profile, from_zero
from provenbench.model.workload import Unavailable
from provenbench.worker.profiling import CallProfiler
from provenbench.worker.timing.clocks import Clock

_MOST_CALLS, _MOST_ACTIVITIES = 100, 5000
_CLOCKS_DIFFER = 1.05
"""How much longer than its call's wall time a timeline may be, before it cannot be true."""


class DeviceTracer(CallProfiler):
    """Collects the kernels and copies that start between `_begin` and `_end`."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._deadline: float | None = None
        self._timelines: list[list[Activity]] = []

    @abc.abstractmethod
    def _begin(self) -> None:
        """Wait for the device, and forget its work so far, which is the gate's."""

    @abc.abstractmethod
    def _end(self) -> list[Activity]:
        """Return the work since `_begin`. The device is idle."""

    def time(self, call: Callable[[], object]) -> float:
        self._begin()
        try:
            wall_ms = self._clock.time(call)
        finally:
            timeline = from_zero(self._end())
        if self._deadline is None:  # the first traced call pays for the tracer's start
            self._deadline = time.perf_counter() + self._seconds
            return wall_ms
        for activity in timeline:
            if not activity["start_ns"] <= activity["end_ns"] <= _CLOCKS_DIFFER * wall_ms * 1e6:
                raise Unavailable(
                    f"the profiler's times cannot be true: `{activity['name'][:80]}` ends after "
                    f"{activity['end_ns'] / 1e6:.4g} ms, in a call of {wall_ms:.4g} ms"
                )
        self._timelines.append(timeline)
        count = sum(map(len, self._timelines))
        is_full = len(self._timelines) >= _MOST_CALLS or count >= _MOST_ACTIVITIES
        self.is_done = is_full or time.perf_counter() > self._deadline
        return wall_ms

    def profile(self) -> Profile:
        return {"timelines": self._timelines}
