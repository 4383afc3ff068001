"""Profiles a case in a process that also times it, in turns with the other side's process.

A profiler slows the calls. So the profile gives the shares, and calls without it give the time.
"""

import contextlib
import resource
import time
from collections.abc import Iterator

from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import Measurement
from provenbench.worker.profiling import CallProfiler
from provenbench.worker.timing.paired import AwaitTurn, PairedSampler
from provenbench.worker.timing.sampler import Subject
from provenbench.worker.timing.scheduling import thread_waited_s
from provenbench.worker.timing.turns import Samples

_ASLEEP = 0.01
"""A thread that is off the CPU of its own accord for this share of its time counts as sleeping."""


class ProfiledSampler(PairedSampler):
    def __init__(
        self,
        subject: Subject,
        protocol: ResolvedProtocol,
        wait: AwaitTurn,
        profiler: CallProfiler,
        seconds: float,
    ) -> None:
        super().__init__(subject, protocol, wait)
        self._profiler, self._seconds = profiler, seconds
        self._turns_s = self._asleep_s = 0.0

    def measure_briefly(self) -> Measurement:
        measurement = super().measure_briefly()
        profile = self.profile(self._profiler, self._seconds)
        profile["sleeps"] = self._asleep_s > _ASLEEP * self._turns_s
        return measurement | {"profile": profile}

    def _turn(self, last_call: int, seconds: float) -> Samples:
        with self._noting_sleep():
            return super()._turn(last_call, seconds)

    @contextlib.contextmanager
    def _noting_sleep(self) -> Iterator[None]:
        def readings() -> tuple[int, float, float]:
            switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            return switches, time.thread_time() + thread_waited_s(), time.perf_counter()

        before = readings()
        yield
        switches, runnable_s, wall_s = (b - a for a, b in zip(before, readings(), strict=True))
        self._turns_s += wall_s
        self._asleep_s += wall_s - runnable_s if switches else 0
