"""Runs the processes of a Python workload's cases. Several may be alive, and take turns."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from provenbench.model.errors import MachineFault
from provenbench.model.events import Ended, Forked, Paused, ProcessEvent, emit
from provenbench.model.job import Proceed, PythonJob, Start
from provenbench.model.measurement import Outcome
from provenbench.worker.discovery.identification import libraries_loaded
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision import children
from provenbench.worker.supervision.observing import outcome_unobserved
from provenbench.worker.supervision.own_builds import other_copy_read

_EXIT_S = 60  # a driver may take a while to free a finished process's memory
_SHARED_SERVER_S = 2
"""How long a fork server may serve later rounds. A new server has a new layout of memory."""
_SHARED_TORCH_SERVER_S = 20


class PythonRunner:
    """Runs the processes of one Python workload's cases."""

    def __init__(self, job: PythonJob) -> None:
        self._job = job
        self._torch: dict[int, str] = {}
        """PyTorch's file, for each case whose first process showed that it may be preloaded."""
        self._servers: dict[tuple[str, str], _ForkServer] = {}
        """The fork servers, by the file of PyTorch that each has preloaded and by their `env`."""
        self._processes: dict[int, _MeasuringProcess] = {}
        self._round: int | None = None

    def start(self, order: Start) -> None:
        job, index = self._job, order["case"]
        if order["round"] != self._round:
            self._round = order["round"]
            if not order["shares_server"] or any(s.is_old for s in self._servers.values()):
                self._end_servers()
        if not job["cases"][index]["build_failure"]:
            folders = [Path(job["file"]).parent, Path(job["study"], "results/builds")]
            observer = Observer(folders) if order["is_first"] and job["observed"] else None
            self._processes[index] = self._fork(order, observer)

    def proceed(self, order: Proceed) -> Paused | Ended:
        """Let a case's process run until it pauses or has gone, and pass its events on."""
        index = order["case"]
        if failure := self._job["cases"][index]["build_failure"]:
            return {"event": "ended", "outcome": failure}
        process = self._processes[index]
        process.resume(order)
        if paused := process.wait():
            return paused
        outcome = self._outcome(process)
        if process.observer:
            outcome = self._after_observing(process, process.observer, outcome)
        if process.start["is_first"]:
            self._torch[index] = process.preloadable
        del self._processes[index]
        return {"event": "ended", "outcome": outcome}

    def _fork(self, start: Start, observer: Observer | None) -> "_MeasuringProcess":
        torch = self._torch.get(start["case"], "")
        # Python, the loader and the BLAS read their variables once, when the server starts.
        variables = self._job["cases"][start["case"]]["variables"]
        kind = torch, json.dumps(variables)
        if kind not in self._servers:
            if not self._processes and any(other != kind[1] for _, other in self._servers):
                self._end_servers()  # a server for each case of a round might exhaust the memory
            self._servers[kind] = _ForkServer(self._job, torch, variables)
        timeout_s = self._job["protocol"]["timeout"]
        return _MeasuringProcess(self._servers[kind], start, observer, timeout_s)

    def _outcome(self, process: "_MeasuringProcess") -> Outcome:
        if process.status is None:  # its parent is gone or stuck, and so has ended nothing
            self._end_servers()
        return process.close()

    def _after_observing(
        self, process: "_MeasuringProcess", observer: Observer, outcome: Outcome
    ) -> Outcome:
        """Report what a process used. If observing made the process fail, run it unobserved."""

        def run_again(observer: Observer | None) -> Outcome:
            again = self._fork(process.start | {"takes_turns": False}, observer)
            again.wait()
            return self._outcome(again)

        emit(seen := observer.event())
        # These frameworks load libraries for the gate's references too, so they stand for them all.
        if process.backend not in ("torch", "cupy", "jax"):
            libraries = libraries_loaded(seen["accesses"], on_device=process.backend != "numpy")
            libraries.pop("NVRTC", None)  # the gate may have loaded it; the process knows
            emit({"event": "stack", "compilers": {}, "libraries": libraries})
        outcome = outcome_unobserved(outcome, observer, run_again)
        build = self._job["cases"][process.start["case"]].get("own_build")
        if (
            build
            and outcome["status"] == "ok"
            and (why := other_copy_read(build, seen["accesses"]))
        ):
            return {"status": "crashed", "reason": f"the workload {why}"}
        return outcome

    def _end_servers(self) -> None:
        for server in self._servers.values():
            server.close()
        self._servers.clear()
        children.end_all()


class _ForkServer:
    """A running `fork_server`, and the socket on which it takes requests."""

    def __init__(self, job: PythonJob, torch: str, variables: Mapping[str, str]) -> None:
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            words = "supervision.fork_server", job["file"], str(theirs.fileno()), torch
            self.process = children.start(
                children.worker_words(*words),
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                cwd=job["study"],
                env={**os.environ, **variables},
            )
        self.log = children.Tail(self.process.stdout)
        self._old_at = time.monotonic() + (_SHARED_TORCH_SERVER_S if torch else _SHARED_SERVER_S)

    @property
    def is_old(self) -> bool:
        return time.monotonic() > self._old_at

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.requests.close()


class _MeasuringProcess:
    """One process of a case, and the socket that carries its events and its turns."""

    def __init__(
        self, server: _ForkServer, start: Start, observer: Observer | None, timeout_s: float
    ) -> None:
        self.start, self.observer = start, observer
        self.backend = ""
        self.preloadable = ""
        """PyTorch's file, if the process imported PyTorch as a fork server would."""
        self.status: int | None = None
        """The return code, once the process and its descendants are gone."""
        self._server, self._timeout_s, self._buffer = server, timeout_s, b""
        self._forked: Forked | None = None
        self._outcome: Outcome | None = None
        self._is_paused = False
        (self._channel, channel), (self._tracer, traced) = socket.socketpair(), socket.socketpair()
        log_reader, log_writer = os.pipe()
        passed = [channel.fileno(), log_writer, *([traced.fileno()] if observer else [])]
        with channel, traced, contextlib.suppress(ConnectionError):  # `wait` finds a dead server
            socket.send_fds(server.requests, [json.dumps(start).encode()], passed)
        os.close(log_writer)
        self._log = children.Tail(os.fdopen(log_reader, "rb"))
        self._following = observer.follow(self._tracer) if observer else None

    def resume(self, order: Proceed) -> None:
        if self._is_paused:
            self._is_paused = False
            with contextlib.suppress(OSError):  # if the process was killed, `wait` finds that
                self._channel.sendall(f"{json.dumps(order)}\n".encode())
            self._signal(signal.SIGCONT)

    def wait(self) -> Paused | None:
        """Pass events on until the process pauses. Return None once it has ended or timed out."""
        paused = self._follow(self._timeout_s)
        if not paused and self.status is None and self._has_parent():
            reason = f"no result within the time-out of {self._timeout_s:g} s"
            self._outcome = self._outcome or {"status": "timeout", "reason": reason}
            self._signal(signal.SIGKILL)
            while self._forked and self._follow(_EXIT_S):
                continue
        return paused

    def close(self) -> Outcome:
        """Return how the process ended. Nothing that it started may be running any more."""
        outcome = self._outcome or self._crash()
        if outcome["status"] != "ok" and outcome["status"] != "skipped":
            outcome["log"] = (self._log if self._forked else self._server.log).text()
        if self._following:
            self._following.join()
        self._channel.close()
        self._tracer.close()
        return outcome

    def _follow(self, seconds: float) -> Paused | None:
        deadline = time.monotonic() + seconds
        while event := self._next_event(deadline):
            if event["event"] == "paused":
                self._is_paused = True
                self._signal(signal.SIGSTOP)  # or its idle threads might spin
                return event
            if event["event"] == "exited":
                self.status = event["status"]
                break
            if event["event"] == "fault":
                raise MachineFault(event["reason"])
            if event["event"] == "forked":
                self._forked = event
            elif event["event"] == "ended":
                deadline, self._outcome = time.monotonic() + _EXIT_S, event["outcome"]
            elif event["event"] == "preloadable":
                self.preloadable = event["file"]
            else:
                self.backend = event["backend"] if event["event"] == "backend" else self.backend
                emit(event)
        return None

    def _crash(self) -> Outcome:
        status = self._server.process.returncode if self.status is None else self.status
        children.await_own_end(status)
        reason = f"the process {children.ending(status)}"
        return {"status": "crashed", "reason": reason, "transient": status == -signal.SIGKILL}

    def _signal(self, number: int) -> None:
        if self._forked:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._forked["process"], number)

    def _has_parent(self) -> bool:
        is_gone = self._forked and not Path(f"/proc/{self._forked['parent']}").exists()
        return self._server.process.poll() is None and not is_gone

    def _next_event(self, deadline: float) -> ProcessEvent | None:
        """Return None at the deadline, or once the process's parent has ended."""
        may_send = True
        while b"\n" not in self._buffer:
            left_s = deadline - time.monotonic()
            if select.select([self._channel], [], [], min(1, max(0, left_s)))[0]:
                with contextlib.suppress(ConnectionError):
                    if chunk := self._channel.recv(1 << 16):
                        self._buffer += chunk
                        continue
                time.sleep(0.01)
            if not may_send or left_s <= 0:
                return None
            # A descendant can hold the socket open after the parent's end, so look at the parent.
            may_send = self._has_parent()
        line, _, self._buffer = self._buffer.partition(b"\n")
        event: ProcessEvent = json.loads(line)
        return event
