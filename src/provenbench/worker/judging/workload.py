"""One candidate as a case of a sweep."""

import functools
import importlib.util
from pathlib import Path

from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import BASELINES, Task
from provenbench.model.measurement import Measurement
from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.judging import isolation
from provenbench.worker.timing.sampling import Duties, sampler_for


class JudgedWorkload(Workload):
    """A workload whose measuring process acts as the judge, and forks the candidate's process."""

    backend = "torch"

    def start(self, task: Task, candidate: str, timeout_s: float, tracker: Tracker) -> None:
        """Fork, which must come before the back end is opened."""
        self._task = task
        tracker.file(Path(task["problem"]))
        if candidate not in BASELINES:
            tracker.file(Path(candidate))
        if home := isolation.home_of(task["problem"], candidate):
            isolation.isolate_judge(home)
        if importlib.util.find_spec("torch"):  # the back end says so if not
            from provenbench.worker.judging.processes import CandidateProcess

            self._process = CandidateProcess(candidate, timeout_s, home)

    def measure(self, backend: Backend, protocol: ResolvedProtocol, duties: Duties) -> Measurement:
        from provenbench.worker.judging.session import Session

        backend.scratch = None  # no compiled kernel passes from one problem to another
        session = Session(self._task, [self._process], backend, cold=protocol["cache"] == "cold")
        if duties.profiling:
            return session.profile(protocol, duties)
        sampler_of = functools.partial(sampler_for, protocol=protocol, duties=duties)
        ((_, result),) = session.measure(sampler_of, protocol["seconds"], 1, duties.energy_of)
        if isinstance(result, Exception):
            raise result
        return result
