"""The judge of one problem: it starts the candidates of each order, and reports on them."""

import base64
import json
import shutil
import sys
import traceback
from functools import cached_property
from pathlib import Path

import torch

from provenbench.files.digests import digest
from provenbench.model.events import DeviceNamed, emit
from provenbench.model.job import Judge
from provenbench.model.judging import BASELINES, REFERENCE, JudgeJob, Submitted, Task
from provenbench.model.measurement import Outcome
from provenbench.worker.backends.torch import Device, device_at, pci_address
from provenbench.worker.failures import failure_of
from provenbench.worker.judging.fixture import MOST_KEPT_BYTES
from provenbench.worker.judging.forking import Forker
from provenbench.worker.judging.gate import RemoteCandidate
from provenbench.worker.judging.isolation import home_of
from provenbench.worker.judging.processes import CandidateProcess, SideBySideStart
from provenbench.worker.judging.session import Session
from provenbench.worker.observation import libraries
from provenbench.worker.timing.sampler import Sampler, Subject
from provenbench.worker.timing.sampling import ROUNDS, with_rounds


class _BriefSampler(Sampler):
    """For a baseline that has its row already, and is timed again only for a candidate's ratio."""

    def sample(self, seconds: float) -> None:
        super().sample(seconds / 2)


class ProblemJudge:
    def __init__(self, job: JudgeJob, incoming: Path) -> None:
        """`incoming` is a folder for the candidates whose files come with an order."""
        self._job, self._incoming, self._forker = job, incoming, Forker()
        self._sessions: dict[str, Session] = {}
        self._task: Task | None = None
        self._waiting: dict[str, CandidateProcess] = {}
        """The baselines of the latest task, and the candidates that were built ahead for it."""

    @property
    def has_room(self) -> bool:
        """Whether its sessions are small enough to stay while it takes another task."""
        return sum(session.held_bytes for session in self._sessions.values()) < MOST_KEPT_BYTES

    def carry_out(self, order: Judge) -> bool:
        """Send the order's events. Return False if this process may no longer be sound."""
        if not (backend := self._backend):
            emit({"event": "refused", "reason": f"PyTorch {torch.__version__} sees no GPU here"})
            return False
        device, driver = backend.identity()
        named = DeviceNamed(event="device", device=device, driver=driver)
        emit(named | {"pci": pci_address(torch, 0)} if device and torch.version.cuda else named)
        processes, start = self._processes(order, backend)
        try:
            outcomes, is_sound = self._outcomes(order["task"], processes, start, backend), True
        except Exception as error:
            traceback.print_exception(error)
            failure = failure_of(error)
            if failure["status"] == "crashed":
                failure["reason"] = f"the problem itself failed: {failure['reason']}"
            outcomes, is_sound = [failure for _ in processes], False
        loaded = [libraries.mapped() + process.loaded for process in processes]
        sys.stdout.write("\n")  # the problem may have left a line of its own unfinished
        emit({"event": "judged", "outcomes": outcomes, "loaded": loaded})
        for process in (process for process in processes if process.has_failed):
            process.end()
        return is_sound

    @cached_property
    def _backend(self) -> Device | None:
        """Whether there is a GPU may only be asked once the forker exists."""
        on_gpu = self._job["device"] != "cpu" and torch.cuda.is_available()
        if self._job["device"] == "gpu" and not on_gpu:
            return None
        return device_at(torch.device("cuda", 0) if on_gpu else torch.device("cpu"))

    def _processes(
        self, order: Judge, backend: Device
    ) -> tuple[list[CandidateProcess], SideBySideStart]:
        """Return a process for each candidate. If one is new, those `ahead` start beside it."""
        task, waiting = order["task"], self._waiting
        for name in [name for name, p in waiting.items() if task != self._task or p.has_failed]:
            if task != self._task or name in BASELINES:
                waiting.pop(name).end()
        self._task, new = task, []
        needs_start = any(given["path"] not in waiting for given in order["candidates"])
        for given in (*order["candidates"], *(order["ahead"] if needs_start else ())):
            if given["path"] not in waiting:
                path, home = self._located(given, task["problem"])
                process = CandidateProcess(self._forker, path, self._job["timeout_s"], home)
                waiting[given["path"]] = process
                new.append(process)
        paths = (given["path"] for given in order["candidates"])
        processes = [waiting[path] if path in BASELINES else waiting.pop(path) for path in paths]
        return processes, SideBySideStart(new, task, backend.place)

    def _outcomes(
        self, task: Task, processes: list[CandidateProcess], start: SideBySideStart, backend: Device
    ) -> list[Outcome]:
        if (key := json.dumps(task)) not in self._sessions:
            self._sessions[key] = Session(task, backend, cold=False, is_lasting=True)
        start.finish()
        rounds = 3 * ROUNDS if backend.on_host else ROUNDS  # a CPU's speed changes more

        def sampler_of(subject: Subject) -> Sampler:
            assert isinstance(subject.workload, RemoteCandidate)
            is_known = subject.workload.process not in start.processes
            is_brief = is_known and subject.workload.process.candidate in BASELINES
            return (_BriefSampler if is_brief else Sampler)(subject, warm_up=True)

        measured = self._sessions[key].measure(processes, sampler_of, self._job["seconds"], rounds)
        return [with_rounds(*pair) for pair in measured]

    def _located(self, given: Submitted, problem: str) -> tuple[str, Path | None]:
        """Return a candidate's path here, and its home if it is confined."""
        if "files" not in given:
            return given["path"], home_of(problem, given["path"])
        folder = self._incoming / digest([problem, given])
        for earlier in set(self._incoming.iterdir()) - {folder}:
            shutil.rmtree(earlier, ignore_errors=True)
        (folder / "home").mkdir(parents=True, exist_ok=True)
        for name, content in given["files"].items():
            if not (file := folder / "files" / name).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(base64.b64decode(content))
        path = folder / "files" / Path(given["path"]).name
        return str(path), folder / "home" if home_of(problem, REFERENCE) else None
