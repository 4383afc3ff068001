"""One candidate as a case of a sweep."""

import functools
import importlib.util
from pathlib import Path

from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import BASELINES, Task, files_of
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
        for file in files_of(task):
            tracker.file(Path(file))
        if candidate not in BASELINES:
            tracker.file(Path(candidate))
        if home := isolation.home_of(task["problem"], candidate):
            isolation.isolate_judge([home])
        if importlib.util.find_spec("torch"):  # the back end says so if not
            from provenbench.worker.judging.forking import Forker
            from provenbench.worker.judging.processes import CandidateProcess

            self._process = CandidateProcess(Forker(), candidate, timeout_s, home)

    def measure(self, backend: Backend, protocol: ResolvedProtocol, duties: Duties) -> Measurement:
        from provenbench.worker.judging.processes import SideBySideStart
        from provenbench.worker.judging.session import Session

        backend.scratch = None  # no compiled kernel passes from one problem to another
        start = SideBySideStart([self._process], self._task, vars(backend)["place"])
        session = Session(self._task, backend, cold=protocol["cache"] == "cold", is_lasting=False)
        start.finish()
        if duties.profiling:
            return session.profile(self._process, protocol, duties)
        sampler_of = functools.partial(sampler_for, protocol=protocol, duties=duties)
        ((_, result),) = session.measure(
            [self._process], sampler_of, protocol["seconds"], 1, duties.energy_of
        )
        if isinstance(result, Exception):
            raise result
        return result
