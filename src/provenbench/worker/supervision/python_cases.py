"""Takes a Python workload's cases through one round of fresh processes."""

import json
import os
import select
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from provenbench.worker.supervision import children

Event = dict[str, Any]


def one_round(job: Mapping[str, Any], order: Sequence[int]) -> Iterator[Event]:
    """Gives each case a `begin` and an `outcome`.

    Two builds of a C++ library would share their static data, caches of kernels included, so the
    cases of each get a process of their own.
    """
    by_library: dict[str | None, list[int]] = {}
    for case in order:
        if failure := job["failures"][case]:  # of its build
            yield {"event": "begin", "case": case}
            yield {"event": "outcome", "case": case} | failure
        else:
            by_library.setdefault(job["libraries"][case], []).append(case)
    for waiting in by_library.values():
        yield from _in_turn(job, waiting)


def _in_turn(job: Mapping[str, Any], waiting: list[int]) -> Iterator[Event]:
    """After a failure, a new process goes on."""
    while waiting:
        reader, writer = os.pipe()
        child = children.start(
            children.worker_words(
                "supervision.process", job["file"], str(writer), *map(str, waiting)
            ),
            stderr=subprocess.STDOUT,
            pass_fds=[writer],
            cwd=job["study"],
        )
        os.close(writer)
        try:
            yield from _follow(child, _Lines(reader, child), waiting, job["protocol"]["timeout"])
        finally:
            child.kill()
            child.wait()
            children.end_all()
            os.close(reader)


def _follow(
    child: "subprocess.Popen[bytes]", lines: "_Lines", waiting: list[int], timeout_s: float
) -> Iterator[Event]:
    log = children.Tail(child.stdout)
    while waiting:
        case = waiting.pop(0)
        yield {"event": "begin", "case": case}
        deadline = time.monotonic() + timeout_s
        while (event := lines.next(deadline)) and event["event"] != "outcome":
            yield event | {"case": case}
        if event is None:
            event = {"event": "outcome", "status": "timeout"}
            event["reason"] = f"no result within the time-out of {timeout_s:g} s"
            if child.poll() is not None:
                children.await_own_end(child.returncode)
                event["status"] = "crashed"
                event["reason"] = f"the process {children.ending(child.returncode)}"
        if not event.get("ending", True):
            yield event | {"case": case}
        else:
            child.kill()
            child.wait()
            children.end_all()
            failed = event["status"] not in ("ok", "skipped")
            yield event | {"case": case, "log": log.text() if failed else None}
            return


class _Lines:
    def __init__(self, descriptor: int, child: "subprocess.Popen[bytes]") -> None:
        self._descriptor, self._child = descriptor, child
        self._buffer = b""

    def next(self, deadline: float) -> Event | None:
        """None at the deadline, or once the process has ended."""
        while b"\n" not in self._buffer:
            left_s = deadline - time.monotonic()
            # A forked helper can hold the pipe open after a crash, so look at the process too.
            ended = self._child.poll() is not None
            if select.select([self._descriptor], [], [], min(1, max(0, left_s)))[0]:
                chunk = os.read(self._descriptor, 1 << 20)
                self._buffer += chunk
                if chunk:
                    continue
                time.sleep(0.01)
            if ended or left_s <= 0:
                return None
        line, _, self._buffer = self._buffer.partition(b"\n")
        return dict(json.loads(line))
