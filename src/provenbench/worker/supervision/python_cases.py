"""Takes a Python workload's cases through one round: a new process for each."""

import contextlib
import itertools
import json
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from provenbench.model.errors import MachineFault
from provenbench.model.events import Paused, ProcessEvent, emit
from provenbench.model.job import Order, PythonJob
from provenbench.model.measurement import Outcome
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision import children
from provenbench.worker.supervision.observing import outcome_unobserved
from provenbench.worker.supervision.own_builds import other_copy_read

_EXIT_S = 60  # a driver may take a while to free a finished process's memory


class Runner:
    """Runs the processes of one Python workload's cases."""

    def __init__(self, job: PythonJob, orders: Iterator[Order] | None = None) -> None:
        """With `orders`, a process waits for one before each turn."""
        self._job, self._orders = job, orders
        self._on_device: dict[int, bool] = {}
        self._torch: dict[int, str] = {}
        """PyTorch's file, for each case whose warm-up showed that it may be imported ahead."""

    def is_on_device(self, index: int) -> bool:
        return self._on_device[index]

    def one_round(self, order: Sequence[int], warm_up: bool) -> Iterator[tuple[int, Outcome]]:
        """Run each case once, and yield its index and outcome."""
        job, waiting = self._job, []
        for index in order:
            if failure := job["cases"][index]["build_failure"]:
                emit({"event": "begin", "case": index})
                yield index, failure
            else:
                waiting.append(index)
        observed = warm_up and job["observed"]
        while waiting:  # a failure stops the server, and a new one takes the rest
            torch, alike = next(itertools.groupby(waiting, lambda case: self._torch.get(case, "")))
            cases = list(alike)
            orders = None if warm_up else self._orders
            server = _ForkServer(
                job, cases, observed=observed, warm_up=warm_up, torch=torch, orders=orders
            )
            try:
                while cases and not server.stopped:
                    waiting.remove(index := cases.pop(0))
                    emit({"event": "begin", "case": index})
                    outcome = _observed(job, index, server) if observed else server.next_outcome()
                    if warm_up:
                        self._torch[index] = server.preloadable
                    self._on_device[index] = server.on_device
                    yield index, outcome
            finally:
                server.close()


def _observed(job: PythonJob, index: int, server: "_ForkServer") -> Outcome:
    """Observe the server's next case. If that made the case fail, run it again unobserved."""

    def run_again(observer: Observer | None) -> Outcome:
        server = _ForkServer(job, [index], observed=bool(observer), warm_up=True)
        with contextlib.closing(server):
            return server.next_outcome(observer)

    observer = Observer([Path(job["file"]).parent, Path(job["study"], "results/builds")])
    outcome = server.next_outcome(observer)
    emit(seen := observer.event())
    outcome = outcome_unobserved(outcome, observer, run_again)
    build = job["cases"][index].get("own_build")
    if build and outcome["status"] == "ok" and (why := other_copy_read(build, seen["accesses"])):
        return {"status": "crashed", "reason": f"the workload {why}"}
    return outcome


class _ForkServer:
    """A running `fork_server`, and the pipe on which it and its children send their events."""

    def __init__(
        self,
        job: PythonJob,
        cases: Sequence[int],
        *,
        observed: bool,
        warm_up: bool,
        torch: str = "",
        orders: Iterator[Order] | None = None,
    ) -> None:
        self._timeout_s, self._orders = job["protocol"]["timeout"], orders
        self._events, writer = os.pipe()
        self.channel, theirs = socket.socketpair()
        has_channel = observed or orders is not None
        passed = [writer, theirs.fileno()] if has_channel else [writer]
        channel = str(theirs.fileno())
        descriptors = str(writer), channel if observed else "", channel if orders else ""
        words = *descriptors, torch, "warm-up" if warm_up else "", *map(str, cases)
        self._child = children.start(
            children.worker_words("supervision.fork_server", job["file"], *words),
            stderr=subprocess.STDOUT,
            pass_fds=passed,
            cwd=job["study"],
        )
        os.close(writer)
        theirs.close()
        self._log = children.Tail(self._child.stdout)
        self._buffer = b""
        self.stopped = False
        self.preloadable = ""
        """What the last case said of PyTorch."""
        self.on_device = False
        """Whether the last case used the target's device."""

    def close(self) -> None:
        if not self.stopped:
            self._child.kill()
            self._child.wait()
            children.end_all()
            os.close(self._events)
            self.stopped = True

    def next_outcome(self, observer: Observer | None = None) -> Outcome:
        """Pass on one case's events until its process has gone, and return how it ended."""
        following = observer.follow(self.channel) if observer else None
        deadline, outcome = time.monotonic() + self._timeout_s, None
        self.preloadable = ""
        while (event := self._next_event(deadline)) and event["event"] != "exited":
            if event["event"] == "fault":
                raise MachineFault(event["reason"])
            if event["event"] == "measured":
                deadline, outcome = time.monotonic() + _EXIT_S, event["outcome"]
            elif event["event"] == "preloadable":
                self.preloadable = event["file"]
            elif event["event"] == "paused":
                self._pause(event)
                deadline = time.monotonic() + self._timeout_s
            else:
                if event["event"] == "backend":
                    self.on_device = event["backend"] != "numpy"
                elif event["event"] == "device":
                    self.on_device = bool(event["device"])
                emit(event)
        outcome = outcome or self._no_result(event["status"] if event else self._child.poll())
        if outcome["status"] != "ok" and outcome["status"] != "skipped":
            self.close()
            outcome["log"] = self._log.text()
        elif not event:
            self.close()
        if following:
            following.join()
        return outcome

    def _pause(self, event: Paused) -> None:
        """Stop the process until its next turn, or its threads might spin."""
        assert self._orders
        os.killpg(self._child.pid, signal.SIGSTOP)
        emit(event)
        order = next(self._orders)
        with contextlib.suppress(OSError):  # its end, if it was killed, is the next event
            self.channel.sendall(f"{json.dumps(order)}\n".encode())
            os.killpg(self._child.pid, signal.SIGCONT)

    def _no_result(self, status: int | None) -> Outcome:
        if status is None:
            reason = f"no result within the time-out of {self._timeout_s:g} s"
            return {"status": "timeout", "reason": reason}
        children.await_own_end(status)
        reason = f"the process {children.ending(status)}"
        return {"status": "crashed", "reason": reason, "transient": status == -signal.SIGKILL}

    def _next_event(self, deadline: float) -> ProcessEvent | None:
        """Return None at the deadline, or once the server has ended."""
        while b"\n" not in self._buffer:
            left_s = deadline - time.monotonic()
            # A child can hold the pipe open after the server's end, so look at the server too.
            ended = self._child.poll() is not None
            if select.select([self._events], [], [], min(1, max(0, left_s)))[0]:
                chunk = os.read(self._events, 1 << 20)
                self._buffer += chunk
                if chunk:
                    continue
                time.sleep(0.01)
            if ended or left_s <= 0:
                return None
        line, _, self._buffer = self._buffer.partition(b"\n")
        event: ProcessEvent = json.loads(line)
        return event
