"""Starts a job's processes inside the environment, as the caller orders, and reports on them."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from provenbench.model.errors import MachineFault
from provenbench.model.events import emit
from provenbench.model.job import ORDERS, Job, Order
from provenbench.model.measurement import Outcome
from provenbench.worker.supervision import children
from provenbench.worker.supervision.command_cases import CommandRunner
from provenbench.worker.supervision.python_cases import PythonRunner

_LEAST_FREE_BYTES = 2**22


def main(job_file: str) -> None:
    job: Job = json.loads(Path(job_file).read_text())
    with contextlib.suppress(OSError):  # when memory runs out, the largest of ours goes first
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        with supervising(Path(job_file).parent):
            _obey(job, orders_beside(job_file))
    except MachineFault as fault:
        emit({"event": "fault", "reason": str(fault)})


def orders_beside(job_file: str) -> Iterator[Order]:
    """Yield the caller's orders. The pipe's name is removed, so that no workload can open it."""
    path = Path(job_file).with_name(ORDERS)
    with path.open() as lines:
        path.unlink()
        yield from map(json.loads, lines)


def _obey(job: Job, orders: Iterator[Order]) -> None:
    runner = CommandRunner(job, orders) if job["kind"] == "command" else PythonRunner(job)
    for order in orders:
        if order["order"] == "start":
            runner.start(order)
        elif order["order"] == "proceed":
            reply = runner.proceed(order)
            if reply["event"] == "ended":
                _require_disk_room(job, reply["outcome"])
            emit(reply)
        elif order["order"] == "observe" and isinstance(runner, CommandRunner):
            emit(runner.observe_again(order["case"]))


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


def _require_disk_room(job: Job, outcome: Outcome) -> None:
    """Blame the machine for a disk that is still full after the case's own files are gone."""
    if outcome["status"] not in ("crashed", "wrong"):
        return
    for folder in (Path(job["file"]).parent, job["study"], os.environ.get("XDG_CACHE_HOME")):
        if folder and Path(folder).exists() and shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
            raise MachineFault(
                f"the disk that holds {folder} is full; free some of it, and run again"
            )
