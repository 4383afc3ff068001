"""Runs a job's protocol inside the environment, and emits its events."""

import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from provenbench.model.errors import MachineFault
from provenbench.model.events import emit
from provenbench.model.job import Job, ResolvedProtocol
from provenbench.model.medians import known_within, medians_of
from provenbench.worker.supervision import children, command_cases, python_cases
from provenbench.worker.timing.control import Control


def main(job_file: str) -> None:
    job: Job = json.loads(Path(job_file).read_text())
    with contextlib.suppress(OSError):  # when memory runs out, the largest of ours goes first
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        with supervising(Path(job_file).parent):
            _run_rounds(job)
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
    unfinished = {index: case["medians"] for index, case in enumerate(job["cases"])}
    control = Control()
    runner = command_cases.Runner(job) if job["kind"] == "command" else python_cases.Runner(job)
    for number in range(1 + job["protocol"]["processes"]["max"]):
        control_ms = control.time_ms()
        # Shuffled, so that comparators meet the same drift and no case always follows another.
        order = random.sample(list(unfinished), len(unfinished))
        for index, outcome in runner.one_round(order, number == 0):
            if outcome["status"] in ("crashed", "wrong"):
                _require_disk_room(job)
            if outcome["status"] == "ok" and number:
                unfinished[index].append(medians_of(outcome["measurement"]["samples"]))
            last = outcome["status"] != "ok" or _enough(unfinished[index], job["protocol"])
            if last:
                del unfinished[index]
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
        if not unfinished:
            return
        if not number and (job["kind"] == "command" or job["observed"]):
            _wait_for_caller(Path(job["file"]).with_name("warmed-up"))


def _wait_for_caller(file: Path) -> None:
    emit({"event": "waiting", "file": str(file)})
    while not file.exists():
        time.sleep(0.001)


def _require_disk_room(job: Job) -> None:
    """Blame the machine for a disk that is still full after the case's own files are gone."""
    for folder in (Path(job["file"]).parent, job["study"], os.environ.get("XDG_CACHE_HOME")):
        if folder and Path(folder).exists() and shutil.disk_usage(folder).free < 2**22:
            raise MachineFault(
                f"the disk that holds {folder} is full; free some of it, and run again"
            )


def _enough(medians: list[list[float]], protocol: ResolvedProtocol) -> bool:
    """Apply the stopping rule: stop at `max` processes, or once every median is known closely."""
    if len(medians) < protocol["processes"]["min"]:
        return False
    return len(medians) >= protocol["processes"]["max"] or all(
        known_within(metric, protocol["noise"]) for metric in zip(*medians, strict=True)
    )
