"""Runs a job's protocol inside the environment, and prints its events as lines of JSON."""

import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provenbench.model.medians import known_within, medians_of
from provenbench.worker.supervision import children, command_cases, python_cases
from provenbench.worker.timing.control import Control


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_text()) | {"file": job_file}
    with contextlib.suppress(OSError):  # when memory runs out, the largest of ours goes first
        Path("/proc/self/oom_score_adj").write_text("1000")
    with supervising(Path(job_file).parent):
        _run_rounds(job)


@contextlib.contextmanager
def supervising(scratch: Path) -> Iterator[None]:
    """No process started within outlives the block, or the caller."""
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
    """The caller locks the scratch folder while it lives. This works across a container's wall."""
    fcntl.flock(os.open(scratch, os.O_RDONLY), fcntl.LOCK_SH)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _run_rounds(job: dict[str, Any]) -> None:
    """Round 0 warms up. Each later round gives every unfinished case one recorded process."""
    protocol = job["protocol"]
    medians: dict[int, list[list[float]]] = dict(enumerate(job["journalled"]))
    one_round = command_cases.one_round if "command" in job else python_cases.one_round
    control = Control()
    for number in range(1 + protocol["processes"]["max"]):
        # Shuffled, so that rivals meet the same drift and no case always follows another.
        control_ms = control.time_ms()
        for event in one_round(job, random.sample(list(medians), len(medians))):
            if event["event"] == "outcome":
                case, event["control_ms"] = event["case"], control_ms
                if event["status"] in ("crashed", "wrong") and (full := _full_disk(job)):
                    event |= {"status": "fault", "reason": full}
                if event["status"] == "ok" and number:
                    medians[case].append(medians_of(event["process"]["samples"]))
                event["last"] = event["status"] != "ok" or _enough(medians[case], protocol)
                if event["last"]:
                    del medians[case]
            print(json.dumps(event | {"round": number}), flush=True)
        if not medians:
            return


def _full_disk(job: dict[str, Any]) -> str | None:
    """Asked once a case's own files are gone, so it is the machine's fault."""
    for folder in (Path(job["file"]).parent, job["study"], os.environ.get("XDG_CACHE_HOME")):
        if folder and Path(folder).exists() and shutil.disk_usage(folder).free < 2**22:
            return f"the disk that holds {folder} is full; free some of it, and run again"
    return None


def _enough(medians: list[list[float]], protocol: dict[str, Any]) -> bool:
    if len(medians) < protocol["processes"]["min"]:
        return False
    return len(medians) >= protocol["processes"]["max"] or all(
        known_within(metric, protocol["noise"]) for metric in zip(*medians, strict=True)
    )
