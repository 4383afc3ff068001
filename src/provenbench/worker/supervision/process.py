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
from typing import Any

from provenbench.files.shipped import PACKAGE
from provenbench.model.errors import fault_of
from provenbench.model.workload import Skip, Stateful, Workload
from provenbench.worker.backends import Backend, DeviceChanged, open_backend
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate import memory
from provenbench.worker.gate.accuracy import Wrong
from provenbench.worker.timing import sampling, stepping

MOST_CANDIDATES = 10_000


def main(job_file: str, descriptor: str, *indices: str) -> None:
    job = json.loads(Path(job_file).read_text()) | {"file": job_file}
    memory.limit_bytes = job["memory_limit_bytes"]
    os.set_inheritable(int(descriptor), False)
    pipe = os.fdopen(int(descriptor), "w", buffering=1)

    def tell(event: str, **facts: Any) -> None:
        print(json.dumps({"event": event, **facts}), file=pipe)

    tracker = Tracker(Path(job["study"]), Path(job["home"]), tell)
    gc.freeze()
    for index in indices:
        backend = None
        try:
            workload = tracker.load(job["source"])()
            for name, value in job["cases"][int(index)].items():
                if not hasattr(workload, name) and not _declares(type(workload), name):
                    raise AttributeError(f"the workload has no attribute for the axis `{name}`")
                setattr(workload, name, value)
            library = job["libraries"][int(index)]
            tracker.own_library = library and Path(library)
            if library and not Path(library).is_file():
                tracker.file(Path(library))
                raise FileNotFoundError(f"`library`: there is no {library}")
            workload.tuned = job["tuned"][int(index)]
            for name in filter(functools.partial(hasattr, workload), workload.tuned):
                setattr(workload, name, workload.tuned[name])
            tell("backend", backend=workload.backend)
            backend = open_backend(workload.backend, job, tracker)
            if job["listing_candidates"]:
                tell("candidates", candidates=_candidates(workload, backend))
                raise Skip("only its candidates were asked for")
            process = _measure(workload, backend, job["protocol"])
            outcome: dict[str, Any] = {"status": "ok", "process": process}
        except DeviceChanged as change:
            outcome = {"status": "fault", "reason": str(change)}
        except Exception as error:
            outcome = _failure(error)
        workload = None  # type: ignore[assignment]
        gc.collect()  # a case's buffers must be gone before the next one's are made
        tracker.imports()
        sys.stdout.flush()
        sys.stderr.flush()
        # A failure may have left threads running or memory damaged.
        ending = outcome["status"] not in ("ok", "skipped") or bool(backend and backend.last_case)
        tell("outcome", **outcome, ending=ending)
        if ending:
            break
    os._exit(0)  # a driver's or a workload's threads must not keep the process alive


def _measure(workload: Workload, backend: Backend, protocol: dict[str, Any]) -> dict[str, Any]:
    if isinstance(workload, Stateful):
        return stepping.measure(workload, backend, protocol)
    if isinstance(workload, sampling.SelfTimed):
        sampling.set_up(workload, backend)
        process = workload.measure()
        return process | {"about": sampling.account(workload, backend, []) | process["about"]}
    return sampling.measure(workload, backend, protocol, secrets.randbits(53))


def _candidates(workload: Workload, backend: Backend) -> list[dict[str, Any]]:
    found = itertools.islice(workload.candidates(backend), MOST_CANDIDATES)
    return list({repr(candidate): dict(candidate) for candidate in found}.values())


def _declares(cls: type, name: str) -> bool:
    return any(name in getattr(base, "__annotations__", {}) for base in cls.__mro__)


def _failure(error: Exception) -> dict[str, Any]:
    if isinstance(error, Wrong):
        return {"status": "wrong", "reason": str(error)}
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return {"status": "fault", "reason": str(fault_of(error))}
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
