"""What a measuring process does with its one case."""

import errno
import functools
import itertools
import json
import secrets
import sys
import traceback
from pathlib import Path
from typing import TextIO

from provenbench.model.axes import PASS_AXIS
from provenbench.model.errors import fault_of
from provenbench.model.events import Paused, emit
from provenbench.model.job import (
    Parameters,
    Proceed,
    PythonCase,
    PythonJob,
    ResolvedProtocol,
    Start,
)
from provenbench.model.measurement import Measurement, Outcome
from provenbench.model.profile import TOOLS
from provenbench.model.workload import Skip, Stateful, Workload
from provenbench.worker.backends import Backend, DeviceChanged, open_backend
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.failures import failure_of
from provenbench.worker.gate import memory
from provenbench.worker.judging.workload import JudgedWorkload
from provenbench.worker.observation import libraries
from provenbench.worker.profiling.programs import noting_cpu_use
from provenbench.worker.supervision.own_builds import require_used
from provenbench.worker.timing import sampling, stepping
from provenbench.worker.timing.clocks import Clock
from provenbench.worker.timing.describing import describe
from provenbench.worker.timing.paired import AwaitTurn
from provenbench.worker.timing.scheduling import Losses, move_to_cpu

MOST_CANDIDATES = 10_000


def measure_case(job: PythonJob, start: Start, pipe: TextIO, orders: TextIO) -> None:
    """Measure one case, and send its events down the pipe. `orders` gives the process its turns."""
    move_to_cpu(start["cpu"])
    memory.limit_bytes = job["memory_limit_bytes"]
    tracker = Tracker(Path(job["study"]), Path(job["home"]), lambda event: emit(event, pipe))
    try:
        case = job["cases"][start["case"]]
        workload = _load(job["source"], case, tracker)
        emit({"event": "backend", "backend": workload.backend}, pipe)
        if isinstance(workload, JudgedWorkload):
            workload.start(*case["judged"], job["protocol"]["timeout"], tracker)
        backend = open_backend(workload.backend, job, tracker)
        tracker.torch_import()
        if job["listing_candidates"]:
            emit({"event": "candidates", "candidates": _candidates(workload, backend)}, pipe)
            raise Skip("only its candidates were asked for")
        wait = functools.partial(_await_turn, pipe, orders) if start["takes_turns"] else None
        if wait:  # the sides start up together, and nothing is timed until all have
            wait({"event": "paused", "spent_s": 0, "calls": 0, "turn_ms": None})
        measurement = _measure(workload, backend, job["protocol"], _duties(job, start, wait))
        if "build" in case:
            require_used(case["build"], workload)
        outcome: Outcome = {"status": "ok", "measurement": measurement}
    except Exception as error:
        if reason := _machine_fault(error):
            emit({"event": "fault", "reason": reason}, pipe)
            return
        outcome = failure_of(error)
        if outcome["status"] == "crashed":
            traceback.print_exception(error)
    # A short process adds nothing, and a shipped workload asks the tracker for its modules.
    if start["is_first"] or not start["takes_turns"]:
        if "file" in job["source"]:
            tracker.compilers()
            tracker.modules()
        emit(libraries.loaded_event(libraries.mapped()), pipe)
    sys.stdout.flush()
    sys.stderr.flush()
    emit({"event": "ended", "outcome": outcome}, pipe)


def _load(source: dict[str, str], case: PythonCase, tracker: Tracker) -> Workload:
    """Make the workload, with the case's axes and tuned parameters set."""
    if build := case.get("build"):
        sys.path[:0] = build["python_path"]
        Workload._build_folder = Path(build["folder"])
    workload = tracker.load(source)()
    for name, value in case["values"].items():
        is_known = name == PASS_AXIS or hasattr(workload, name) or _declares(type(workload), name)
        if not is_known and name not in (*case["variable_axes"], *(build["axes"] if build else ())):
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


def _await_turn(pipe: TextIO, orders: TextIO, paused: Paused) -> bool:
    emit(paused, pipe)
    order: Proceed = json.loads(orders.readline())
    move_to_cpu(order["cpu"])
    return order["is_last_turn"]


def _duties(job: PythonJob, start: Start, wait: AwaitTurn | None) -> sampling.Duties:
    device, tools = job["device"], Path(job["file"]).with_name(TOOLS)
    card = device["pci"] if device and job["measures_energy"] and start["is_first"] else None
    return sampling.Duties(wait, start["is_first"], card, start.get("profiling"), tools)


def _measure(
    workload: Workload, backend: Backend, protocol: ResolvedProtocol, duties: sampling.Duties
) -> Measurement:
    if isinstance(workload, JudgedWorkload):
        return workload.measure(backend, protocol, duties)
    if isinstance(workload, Stateful):
        return stepping.measure(workload, backend, protocol, duties)
    if isinstance(workload, sampling.SelfTimed):
        workload.seconds = protocol["seconds"]
        sampling.set_up(workload, backend)
        with (losses := Losses()).watching(), noting_cpu_use() as use:
            own = workload.measure()
        about = describe(workload, backend, Clock(), []) | own["about"]
        return {**own, "lost": losses.lost, "about": about, "profile": {"cpu_use": use}}
    return sampling.measure(workload, backend, protocol, secrets.randbits(53), duties)


def _candidates(workload: Workload, backend: Backend) -> list[Parameters]:
    found = itertools.islice(workload.candidates(backend), MOST_CANDIDATES)
    return list({repr(candidate): dict(candidate) for candidate in found}.values())


def _declares(cls: type, name: str) -> bool:
    return any(name in getattr(base, "__annotations__", {}) for base in cls.__mro__)


def _machine_fault(error: Exception) -> str | None:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return str(fault_of(error))
    return str(error) if isinstance(error, DeviceChanged) else None
