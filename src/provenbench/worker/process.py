"""One fresh measuring process. It takes its cases in turn, and ends at the first that fails."""

import json
import os
import secrets
import sys
import traceback
from pathlib import Path
from typing import Any

from provenbench.shipped import PACKAGE
from provenbench.worker import memory, sampling
from provenbench.worker.backends import DeviceChanged, open_backend
from provenbench.worker.tracking import Tracker
from provenbench.worker.verdict import Wrong
from provenbench.worker.workload import Skip


def main(job_file: str, descriptor: str, *indices: str) -> None:
    job = json.loads(Path(job_file).read_text())
    memory.limit_bytes = job["memory_limit_bytes"]
    os.set_inheritable(int(descriptor), False)
    pipe = os.fdopen(int(descriptor), "w", buffering=1)

    def tell(event: str, **facts: Any) -> None:
        print(json.dumps({"event": event, **facts}), file=pipe)

    tracker = Tracker(
        Path(job["study"]), Path(job["home"]), lambda use, now: tell("use", use=use, version=now)
    )
    for index in indices:
        try:
            workload = tracker.load(job["source"])()
            for name, value in job["cases"][int(index)].items():
                if not hasattr(workload, name) and not _declares(type(workload), name):
                    raise AttributeError(f"the workload has no attribute for the axis `{name}`")
                setattr(workload, name, value)
            tell("backend", backend=workload.backend)
            backend = open_backend(workload.backend, job, tracker)
            seconds, seed = job["protocol"]["seconds"], secrets.randbits(53)
            outcome = {
                "status": "ok",
                "process": sampling.measure(workload, backend, seconds, seed),
            }
        except DeviceChanged as change:
            outcome = {"status": "fault", "reason": str(change)}
        except Exception as error:
            outcome = _failure(error)
        tracker.imports()
        sys.stdout.flush()
        sys.stderr.flush()
        tell("outcome", **outcome)
        if outcome["status"] not in ("ok", "skipped"):
            break  # it may have left threads running or memory damaged
    os._exit(0)  # a driver's or a workload's threads must not keep the process alive


def _declares(cls: type, name: str) -> bool:
    return any(name in getattr(base, "__annotations__", {}) for base in cls.__mro__)


def _failure(error: Exception) -> dict[str, Any]:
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
