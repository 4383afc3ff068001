"""Notes when each call runs, so that the caller can pick its samples from perf's recording."""

import resource
import time
from collections.abc import Callable

from provenbench.model.profile import CpuUse, Profile
from provenbench.worker.profiling import CallProfiler
from provenbench.worker.timing.clocks import Clock

_MOST_CALLS = 5000


class CallWindows(CallProfiler):
    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._use = CpuUse(windows_ns=[], cpu_ms=0, kernel_ms=0)

    def time(self, call: Callable[[], object]) -> float:
        kernel_s = resource.getrusage(resource.RUSAGE_SELF).ru_stime
        began_ns, cpu_s = time.monotonic_ns(), time.process_time()
        wall_ms = self._clock.time(call)
        self._use["cpu_ms"] += (time.process_time() - cpu_s) * 1e3
        (windows := self._use["windows_ns"]).append((began_ns, time.monotonic_ns()))
        self._use["kernel_ms"] += (
            resource.getrusage(resource.RUSAGE_SELF).ru_stime - kernel_s
        ) * 1e3
        spent_s = (windows[-1][1] - windows[0][0]) / 1e9
        self.is_done = spent_s > self._seconds or len(windows) >= _MOST_CALLS
        return wall_ms

    def profile(self) -> Profile:
        wall_ms = sum(end - start for start, end in self._use["windows_ns"]) / 1e6
        return {"cpu_use": self._use, "wall_ms": wall_ms}
