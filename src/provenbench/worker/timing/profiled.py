"""Profiles a case in a process that also times it, in turns with the other side's process.

A profiler slows the calls. So the profile gives the shares, and calls without it give the time.
"""

from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import Measurement
from provenbench.worker.profiling import CallProfiler
from provenbench.worker.timing.paired import AwaitTurn, PairedSampler
from provenbench.worker.timing.sampler import Subject


class ProfiledSampler(PairedSampler):
    def __init__(
        self, subject: Subject, protocol: ResolvedProtocol, wait: AwaitTurn, profiler: CallProfiler
    ) -> None:
        super().__init__(subject, protocol, wait)
        self._profiler = profiler

    def measure_briefly(self) -> Measurement:
        return super().measure_briefly() | {"profile": self.profile(self._profiler)}
