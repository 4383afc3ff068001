"""Takes a Python workload's cases through one round of fresh processes."""

import json
import os
import select
import subprocess
import time
from collections.abc import Iterator, Sequence

from provenbench.model.errors import MachineFault
from provenbench.model.events import ProcessEvent, emit
from provenbench.model.job import PythonJob
from provenbench.model.measurement import Outcome
from provenbench.worker.supervision import children


def one_round(job: PythonJob, order: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
    """Run each case once, and yield its index and outcome.

    Two builds of a C++ library would share their static data, caches of kernels included, so the
    cases of each get a process of their own.
    """
    by_library: dict[str | None, list[int]] = {}
    for index in order:
        case = job["cases"][index]
        if case["build_failure"]:
            emit({"event": "begin", "case": index})
            yield index, case["build_failure"]
        else:
            by_library.setdefault(case["library"], []).append(index)
    for waiting in by_library.values():
        yield from _in_turn(job, waiting)


def _in_turn(job: PythonJob, waiting: list[int]) -> Iterator[tuple[int, Outcome]]:
    """Run the cases in one process. Whenever it ends early, a new one takes the rest."""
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
        process = _Process(child, reader)
        try:
            while waiting and not process.stopped:
                emit({"event": "begin", "case": waiting[0]})
                yield waiting.pop(0), process.next_outcome(job["protocol"]["timeout"])
        finally:
            process.stop()
            os.close(reader)


class _Process:
    """A measuring process, and the pipe on which it sends its events."""

    def __init__(self, child: "subprocess.Popen[bytes]", descriptor: int) -> None:
        self._child, self._descriptor = child, descriptor
        self._log = children.Tail(child.stdout)
        self._buffer = b""
        self.stopped = False

    def stop(self) -> None:
        self._child.kill()
        self._child.wait()
        children.end_all()
        self.stopped = True

    def next_outcome(self, timeout_s: float) -> Outcome:
        """Pass on one case's events, and return how it ended."""
        deadline = time.monotonic() + timeout_s
        while (event := self._next_event(deadline)) and event["event"] != "measured":
            if event["event"] == "fault":
                raise MachineFault(event["reason"])
            emit(event)
        outcome = event["outcome"] if event else self._no_result(timeout_s)
        if not event or event["exiting"]:
            self.stop()
            if outcome["status"] != "ok" and outcome["status"] != "skipped":
                outcome["log"] = self._log.text()
        return outcome

    def _no_result(self, timeout_s: float) -> Outcome:
        if (status := self._child.poll()) is not None:
            children.await_own_end(status)
            return {"status": "crashed", "reason": f"the process {children.ending(status)}"}
        return {"status": "timeout", "reason": f"no result within the time-out of {timeout_s:g} s"}

    def _next_event(self, deadline: float) -> ProcessEvent | None:
        """Return None at the deadline, or once the process has ended."""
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
        event: ProcessEvent = json.loads(line)
        return event
