"""Runs a job's protocol inside the environment, and emits its events."""

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from provenbench.model.disturbance import is_disturbed
from provenbench.model.errors import MachineFault
from provenbench.model.events import emit
from provenbench.model.job import Job
from provenbench.model.measurement import Outcome
from provenbench.model.medians import medians_of
from provenbench.worker import nvml
from provenbench.worker.supervision import children, command_cases, python_cases
from provenbench.worker.supervision.rounds import Rounds
from provenbench.worker.timing.control import Control

_LEAST_DISTURBED_ROUND_S = 0.2
"""Without this, one burst of other work would use up all the retakes of a short command."""


def main(job_file: str) -> None:
    supervise(job_file, _run_rounds)


def supervise(job_file: str, run: Callable[[Job], None]) -> None:
    """Read a job and call `run` with it. A fault of the machine becomes an event."""
    job: Job = json.loads(Path(job_file).read_text())
    with contextlib.suppress(OSError):  # when memory runs out, the largest of ours goes first
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        with supervising(Path(job_file).parent):
            run(job)
    except MachineFault as fault:
        emit({"event": "fault", "reason": str(fault)})


@contextlib.contextmanager
def supervising(scratch: Path) -> Iterator[None]:
    """End every process started within the block when the block, or the caller, ends."""
    children.adopt_orphans()
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, _abandon)
    threading.Thread(target=_watch_caller, args=(scratch,), daemon=True).start()
    try:
        yield
    finally:
        children.end_all()


def _abandon(*_: object) -> None:
    children.end_all()
    os._exit(1)


def _watch_caller(scratch: Path) -> None:
    """Stop when the caller's file lock on `scratch` is released. This works in a container too."""
    fcntl.flock(os.open(scratch, os.O_RDONLY), fcntl.LOCK_SH)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _run_rounds(job: Job) -> None:
    """Give every unfinished case one process in each round. Round 0 warms up, and is observed."""
    rounds, control, gpu_was_busy = Rounds(job["cases"], job["protocol"]), Control(), False
    runner = command_cases.Runner(job) if job["kind"] == "command" else python_cases.Runner(job)
    for number in itertools.count():
        control_ms, began, any_undisturbed = control.time_ms(), time.monotonic(), not number
        for index, outcome in runner.one_round(rounds.order(), number == 0):
            require_disk_room(job, outcome)
            if outcome["status"] == "ok":
                lost = outcome["measurement"].get("lost")
                if job["gpu"] and lost is not None and runner.is_on_device(index):
                    gpu_is_busy = nvml.is_in_use(job["gpu"])
                    lost |= {"gpu": 1.0} if gpu_was_busy or gpu_is_busy else {}
                    gpu_was_busy = gpu_is_busy
                disturbed = is_disturbed(lost or {}, job["protocol"]["disturbance"])
                any_undisturbed |= not disturbed
                if number:
                    medians = medians_of(outcome["measurement"]["samples"])
                    rounds.add(index, None if disturbed else medians)
            last = rounds.ends(index, failed=outcome["status"] != "ok")
            if last and outcome["status"] == "ok" and isinstance(runner, command_cases.Runner):
                runner.observe_last(index)
            emit(
                {
                    "event": "end",
                    "case": index,
                    "outcome": outcome,
                    "round": number,
                    "last": last,
                    "control_ms": control_ms,
                }
            )
        if not rounds.unfinished:
            return
        if not any_undisturbed:
            time.sleep(max(0, began + _LEAST_DISTURBED_ROUND_S - time.monotonic()))
        if not number and (job["kind"] == "command" or job["observed"]):
            _wait_for_caller(Path(job["file"]).with_name("warmed-up"))


def _wait_for_caller(file: Path) -> None:
    emit({"event": "waiting", "file": str(file)})
    while not file.exists():
        time.sleep(0.001)


def require_disk_room(job: Job, outcome: Outcome) -> None:
    """Blame the machine for a disk that is still full after the case's own files are gone."""
    if outcome["status"] not in ("crashed", "wrong"):
        return
    for folder in (Path(job["file"]).parent, job["study"], os.environ.get("XDG_CACHE_HOME")):
        if folder and Path(folder).exists() and shutil.disk_usage(folder).free < 2**22:
            raise MachineFault(
                f"the disk that holds {folder} is full; free some of it, and run again"
            )
