"""One fresh measuring process. It takes its cases in turn, and ends at the first that fails."""

import errno
import functools
import gc
import itertools
import json
import os
import secrets
import sys
import traceback
from pathlib import Path

from provenbench.files.shipped import PACKAGE
from provenbench.model.errors import fault_of
from provenbench.model.events import emit
from provenbench.model.job import Parameters, PythonCase, PythonJob, ResolvedProtocol
from provenbench.model.measurement import Failure, Measurement, Outcome
from provenbench.model.workload import Skip, Stateful, Workload, Wrong
from provenbench.worker.backends import Backend, DeviceChanged, open_backend
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate import memory
from provenbench.worker.timing import sampling, stepping

MOST_CANDIDATES = 10_000


def main(job_file: str, descriptor: str, *indices: str) -> None:
    job: PythonJob = json.loads(Path(job_file).read_text())
    memory.limit_bytes = job["memory_limit_bytes"]
    os.set_inheritable(int(descriptor), False)
    pipe = os.fdopen(int(descriptor), "w")
    tracker = Tracker(Path(job["study"]), Path(job["home"]), lambda event: emit(event, pipe))
    gc.freeze()
    workload: Workload | None
    for index in indices:
        backend = None
        try:
            workload = _load(job["source"], job["cases"][int(index)], tracker)
            emit({"event": "backend", "backend": workload.backend}, pipe)
            backend = open_backend(workload.backend, job, tracker)
            if job["listing_candidates"]:
                emit({"event": "candidates", "candidates": _candidates(workload, backend)}, pipe)
                raise Skip("only its candidates were asked for")
            measurement = _measure(workload, backend, job["protocol"])
            outcome: Outcome = {"status": "ok", "measurement": measurement}
        except Exception as error:
            if reason := _machine_fault(error):
                emit({"event": "fault", "reason": reason}, pipe)
                break
            outcome = _failure(error)
        workload = None
        gc.collect()  # a case's buffers must be gone before the next one's are made
        tracker.imports()
        sys.stdout.flush()
        sys.stderr.flush()
        # A failure may have left threads running or memory damaged.
        exiting = outcome["status"] not in ("ok", "skipped") or bool(backend and backend.last_case)
        emit({"event": "measured", "outcome": outcome, "exiting": exiting}, pipe)
        if exiting:
            break
    os._exit(0)  # a driver's or a workload's threads must not keep the process alive


def _load(source: dict[str, str], case: PythonCase, tracker: Tracker) -> Workload:
    """Make the workload, with the case's axes and tuned parameters set."""
    workload = tracker.load(source)()
    for name, value in case["values"].items():
        if not hasattr(workload, name) and not _declares(type(workload), name):
            raise AttributeError(f"the workload has no attribute for the axis `{name}`")
        setattr(workload, name, value)
    library = tracker.own_library = Path(case["library"]) if case["library"] else None
    if library and not library.is_file():
        tracker.file(library)
        raise FileNotFoundError(f"`library`: there is no {library}")
    workload.tuned = case["tuned"]
    for name in filter(functools.partial(hasattr, workload), workload.tuned):
        setattr(workload, name, workload.tuned[name])
    return workload


def _measure(workload: Workload, backend: Backend, protocol: ResolvedProtocol) -> Measurement:
    if isinstance(workload, Stateful):
        return stepping.measure(workload, backend, protocol)
    if isinstance(workload, sampling.SelfTimed):
        sampling.set_up(workload, backend)
        own = workload.measure()
        return {**own, "about": sampling.describe(workload, backend, []) | own["about"]}
    return sampling.measure(workload, backend, protocol, secrets.randbits(53))


def _candidates(workload: Workload, backend: Backend) -> list[Parameters]:
    found = itertools.islice(workload.candidates(backend), MOST_CANDIDATES)
    return list({repr(candidate): dict(candidate) for candidate in found}.values())


def _declares(cls: type, name: str) -> bool:
    return any(name in getattr(base, "__annotations__", {}) for base in cls.__mro__)


def _machine_fault(error: Exception) -> str | None:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return str(fault_of(error))
    return str(error) if isinstance(error, DeviceChanged) else None


def _failure(error: Exception) -> Failure:
    if isinstance(error, Wrong):
        return {"status": "wrong", "reason": str(error)}
    if isinstance(error, Skip):
        return {"status": "skipped", "reason": str(error) or "the workload gave no reason"}
    if isinstance(error, MemoryError) or "MEM_OBJECT_ALLOCATION_FAILURE" in str(error):
        return {"status": "skipped", "reason": f"too little memory: {error}"}
    traceback.print_exception(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((str(PACKAGE), "<"))
    ]
    place = f" (in {Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    message = " ".join(str(error).split())[:600]
    return {"status": "crashed", "reason": f"{type(error).__name__}: {message}{place}"}
