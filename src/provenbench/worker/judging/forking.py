"""Forks the candidates' processes, also once the judge's own process has opened a driver."""

import contextlib
import multiprocessing
import os
import signal
import stat
import sys
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from provenbench.worker.judging import isolation, shared_memory
from provenbench.worker.judging.serving import serve
from provenbench.worker.supervision import children


class Forker:
    """A copy of this process from before it used PyTorch, a driver or a problem's code."""

    def __init__(self) -> None:
        self._connection, child_end = multiprocessing.Pipe()
        shared_memory.memory_file()  # the new processes inherit it
        sys.stdout.flush()
        if not os.fork():
            self._connection.close()
            _serve_forks(child_end)
        child_end.close()

    def fork(self, candidate: str, home: Path | None) -> tuple[int, Connection]:
        """Start a process that serves a candidate. With a `home`, it is isolated there."""
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            self._connection.send((candidate, home))
            reduction.send_handle(self._connection, theirs.fileno(), 0)
            return self._connection.recv(), ours

    def exit_status(self, pid: int) -> int:
        """Wait for a process to end, and end whatever it has left running."""
        self._connection.send(pid)
        return int(self._connection.recv())


def _serve_forks(connection: Connection) -> NoReturn:
    try:
        children.die_with_parent()
        children.adopt_orphans()
        for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(stop, signal.SIG_DFL)
        alive: set[int] = set()
        while True:
            if isinstance(request := connection.recv(), int):
                status = os.waitstatus_to_exitcode(os.waitpid(request, 0)[1])
                alive.remove(request)
                children.end_all_but(alive)
                connection.send(status)
                continue
            with Connection(reduction.recv_handle(connection)) as theirs:
                if not (pid := os.fork()):
                    _become(theirs, *request)
            os.setpgid(pid, pid)
            alive.add(pid)
            connection.send(pid)
    finally:
        os._exit(1)


def _become(connection: Connection, candidate: str, home: Path | None) -> NoReturn:
    """Turn a forked child into a candidate's process, with none of the judge's pipes."""
    status = 1
    try:
        children.die_with_parent()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {2, connection.fileno()}:  # noqa: PTH208
            with contextlib.suppress(OSError):
                mode = os.fstat(descriptor).st_mode
                if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                    os.dup2(nowhere, descriptor)
        os.dup2(2, 1)
        if home:
            isolation.isolate_candidate(home)
        serve(connection, candidate)
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else 1
    finally:
        os._exit(status)
