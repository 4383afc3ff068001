"""The judge's side of a candidate's process, and of its clock."""

import contextlib
import functools
import json
import os
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

import torch

from provenbench.model.judging import Task
from provenbench.model.measurement import Failure, FailureStatus
from provenbench.model.profile import Profile, Profiling
from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.failures import Failed
from provenbench.worker.judging.forking import Forker
from provenbench.worker.judging.serving import CallRequest
from provenbench.worker.observation import libraries
from provenbench.worker.profiling import CallProfiler
from provenbench.worker.supervision import children
from provenbench.worker.timing.clocks import CallTimes, Clock

_MOST_REPLY_BYTES = 2**26  # a profile has long names
_MOST_CHECKS = 50
_UNSEEN_MS = 0.3
"""The two processes' clocks may differ by this much, which is the cost of waking a process."""


class CandidateProcess:
    """A forked process that serves one candidate.

    It is stopped while others are timed and while its inputs change, so it cannot work ahead.
    """

    def __init__(self, forker: Forker, candidate: str, timeout_s: float, home: Path | None) -> None:
        """With a `home`, the new process is isolated there."""
        self.candidate, self._timeout_s, self._waited_s = candidate, timeout_s, 0.0
        self._forker, self._is_asked = forker, False
        self._failure: Failure | None = None
        self._last_loaded: list[str] = []
        self.pid, self._connection = forker.fork(candidate, home)

    @property
    def has_failed(self) -> bool:
        return bool(self._failure)

    @property
    def loaded(self) -> list[str]:
        """The programs and libraries that the process has in its memory, or had when it ended."""
        return self._last_loaded if self._failure else libraries.mapped(self.pid)

    def renew_time_out(self) -> None:
        self._waited_s = 0.0

    def await_reply(self) -> None:
        """Wait for what was asked. If that failed, the next request raises the failure."""
        with contextlib.suppress(Failed):
            if self._is_asked:
                self._reply()

    def ask(self, method: str, *arguments: object) -> None:
        """Start a method of the process's `Server`, once the last one has returned."""
        if self._is_asked:
            self._reply()
        if self._failure:
            raise Failed(self._failure)
        with contextlib.suppress(OSError):  # the reply will tell how it ended
            self._connection.send((method, arguments))
            os.killpg(self.pid, signal.SIGCONT)
        self._is_asked = True

    def request(self, method: str, *arguments: object) -> Any:
        """Return the result of a method of its `Server`, or raise Failed."""
        self.ask(method, *arguments)
        return self._reply(pauses=method != "call")  # the next call finds its threads awake

    def pause(self) -> None:
        if not self._failure and not self._is_asked:
            os.killpg(self.pid, signal.SIGSTOP)

    def make_room(self) -> None:
        if not self._is_asked:
            with contextlib.suppress(Failed):  # its own next step raises it again
                self.request("make_room")

    def kill(self) -> None:
        """Kill the process, and go on while the driver frees its share of the device."""
        if not self._failure:
            self._failure = {"status": "crashed", "reason": "its process has ended"}
            self._is_asked, self._last_loaded = False, libraries.mapped(self.pid)
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def end(self) -> None:
        """Kill the process, and wait until that and all that it started are gone."""
        self.kill()
        if not self._connection.closed:
            self._status = self._forker.exit_status(self.pid)
            self._connection.close()

    def _reply(self, *, pauses: bool = True) -> Any:
        self._is_asked, began = False, time.monotonic()
        if not self._connection.poll(max(0, self._timeout_s - self._waited_s)):
            reason = f"no result within the time-out of {self._timeout_s:g} s"
            self._fail({"status": "timeout", "reason": reason})
        try:
            reply = json.loads(self._connection.recv_bytes(_MOST_REPLY_BYTES))
        except (EOFError, OSError, ValueError):
            self.end()
            reason = f"its process {children.ending(self._status)}"
            is_killed = self._status == -signal.SIGKILL
            self._fail({"status": "crashed", "reason": reason, "transient": is_killed})
        if pauses:
            self.pause()
        self._waited_s += time.monotonic() - began
        if not isinstance(reply, dict) or "result" not in reply:
            self._fail(_failure_in(reply))
        return reply["result"]

    def _fail(self, failure: Failure) -> NoReturn:
        self.end()
        self._failure = failure
        raise Failed(failure)


def _failure_in(reply: object) -> Failure:
    """Read a failure from a candidate's process, which must not be able to make it a result."""
    statuses = get_args(FailureStatus)
    match reply:
        case {"failure": {"status": status, "reason": str(reason), **rest}} if status in statuses:
            return {"status": status, "reason": reason, "transient": bool(rest.get("transient"))}
    return {"status": "wrong", "reason": "its process sent the judge a reply that it made up"}


class SideBySideStart:
    """Has processes load and compile their candidates together, about one for each core."""

    def __init__(self, processes: Sequence[CandidateProcess], task: Task, place: Any) -> None:
        self.processes, self._arguments = processes, (task, place)
        self._width = len(os.sched_getaffinity(0)) + 1
        for process in processes[: self._width]:
            process.ask("start", task, place)

    def finish(self) -> None:
        """Return once all have started, so that no compiler runs while a call is timed."""
        for index, process in enumerate(self.processes):
            process.await_reply()
            for following in self.processes[index + self._width :][:1]:
                following.ask("start", *self._arguments)


class RemoteClock(Clock):
    """Has a candidate's process time its calls, and checks those times by the judge's clock.

    Any `call` stands for the candidate's, except `int`, which stands for none.
    """

    def __init__(
        self, process: CandidateProcess, backend: Backend, outputs: dict[str, torch.Tensor]
    ) -> None:
        super().__init__()
        self._process, self._backend, self._outputs = process, backend, outputs
        self._local = backend.new_clock()
        self.has_device_time, self.fault = self._local.has_device_time, self._local.fault
        self.process = process.pid
        self._next = CallRequest(None)
        self.prepare: Callable[[], None] = lambda: None
        """Has the process do what a call needs first, such as the forward pass of a backward."""

    def time(self, call: Callable[[], object]) -> float:
        return self._call(call, None).wall_ms

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> CallTimes:
        return self._call(call, hold_ms)

    def warm_up(self, calls: int) -> None:
        """Ask for this many untimed calls just before the next timed one."""
        self._next = self._next._replace(warm_ups=calls)

    @property
    def will_warm_up(self) -> bool:
        return self._next.warm_ups > 0

    def time_profiled(self, call: Callable[[], object]) -> float:
        self._next = self._next._replace(is_profiled=True)
        return self.time(call)

    def scramble_predictor(self) -> None:
        self._next = self._next._replace(scrambles=True)

    def abandon(self) -> None:
        self._process.end()

    def speed(self) -> float | None:
        return self._local.speed()

    def close(self) -> None:
        """Raise Wrong if every call takes longer, as seen from here, than its clock says.

        Empty calls show the cost of a request itself, and of copying these very outputs. They go
        between the calls, to meet the same load, and a few lucky ones among them do not count.
        """
        empty_ms: list[float] = []
        least_ms = float("inf")
        for _ in range(_MOST_CHECKS):
            reading, unseen_ms = self._request(CallRequest(None, keeps_outputs=True))
            least_ms = min(least_ms, unseen_ms)
            for keeps in (True, True, False):
                empty = CallRequest(None, keeps_outputs=keeps, is_empty=True)
                empty_ms.append(self._request(empty)[1])
            usual_ms = sorted(empty_ms)[len(empty_ms) // 5]
            if least_ms - usual_ms < _UNSEEN_MS + (usual_ms + reading.wall_ms) / 4:
                self._process.pause()
                return
        raise Wrong(
            f"each call takes at least {least_ms - usual_ms:.3g} ms more than the clock in its "
            "process shows: it has changed that clock, or does its work after it stops"
        )

    def _call(self, call: Callable[[], object], hold_ms: float | None) -> CallTimes:
        if call is int:
            return self._request(CallRequest(hold_ms, is_empty=True))[0]
        reading, _ = self._request(self._next._replace(hold_ms=hold_ms))
        self._result, self._next = self._outputs, CallRequest(None)
        return reading

    def _request(self, asked: CallRequest) -> tuple[CallTimes, float]:
        """Return the reading, and how much longer the whole request took, in ms."""
        if not (asked.is_empty or asked.warm_ups):
            self.prepare()
        self._backend.wait()
        began = self._now_ns()
        reading = CallTimes(*self._process.request("call", asked))
        whole_ms = (self._now_ns() - began) / 1e6
        if not 0 < reading.wall_ms < whole_ms:
            raise Wrong(f"the clock in its process shows {reading.wall_ms:.3g} ms, which cannot be")
        return reading, whole_ms - reading.wall_ms


class RemoteProfiler(CallProfiler):
    """Has a candidate's process profile its calls."""

    def __init__(
        self, process: CandidateProcess, clock: RemoteClock, asked: Profiling, tools: Path
    ) -> None:
        self._process, self._clock = process, clock
        self._start = functools.cache(lambda: process.request("start_profiler", asked, tools))

    def time(self, call: Callable[[], object]) -> float:
        self._start()
        wall_ms = self._clock.time_profiled(call)
        self.is_done = bool(self._process.request("is_profile_done"))
        return wall_ms

    def profile(self) -> Profile:
        profile: Profile = self._process.request("finish_profile")
        return profile
