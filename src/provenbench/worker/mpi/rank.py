"""Runs one rank of an observed process, on the rank's node, and writes a report about the rank.

The report lists the files that the rank used, and says whether the rank joined its launcher's job.
A program with no MPI never joins, and neither does one built against another MPI. Each copy of such
a program does all the work alone. No timed process runs through this module.
"""

import contextlib
import json
import os
import re
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from provenbench.files.digests import path_digest
from provenbench.model.errors import MachineFault
from provenbench.model.job import runs_pinned
from provenbench.model.stacks import Named
from provenbench.worker.discovery.identification import libraries_loaded
from provenbench.worker.observation.observer import Followed, Observer
from provenbench.worker.observation.tracing import Syscall
from provenbench.worker.supervision import children
from provenbench.worker.supervision.observing import run_observed

_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID")
_REPORT_EVERY_S = 0.5
_LIBRARY = re.compile(r"\.so[.\d]*$")
_MAX_HASHED_BYTES = 2**24


class RankReport(TypedDict):
    followed: Followed
    has_joined: bool | None  # None if that cannot be told
    cpus: int  # how many CPUs the launcher lets the rank use
    code: dict[str, str]  # the version of each program and library that it ran, under Slurm
    libraries: Named  # under Slurm, where the supervisor may not see a container's files
    error: str | None  # the end of a sentence about the rank


class _RankObserver(Observer):
    """An observer that takes a connection to the launcher's PMIx server for no gap."""

    def __init__(self, temporary: Sequence[Path]) -> None:
        super().__init__(temporary)
        addresses = (v for n, v in os.environ.items() if re.match("PMIX_SERVER_URI|PMI_PORT$", n))
        self.ports = {int(m[1]) for text in addresses if (m := re.search(r":(\d+)$", text))}
        self.has_connected = self.is_tracing = False

    def _interpret(self, call: Syscall) -> None:
        self.is_tracing = True
        address = call.memory(1, 4) if call.name == "connect" else b""
        is_tcp = int.from_bytes(address[:2], sys.byteorder) in (socket.AF_INET, socket.AF_INET6)
        if is_tcp and int.from_bytes(address[2:], "big") in self.ports:
            self.has_connected = True
        else:
            super()._interpret(call)


class _PmiRelay:
    """Passes the messages of PMI-1 and PMI-2 on, to learn whether the rank sends any."""

    def __init__(self, descriptor: int) -> None:
        self.has_spoken = False
        self._launcher = socket.socket(fileno=descriptor)
        self._launcher.set_inheritable(False)
        self._rank, self._given = socket.socketpair()
        self._given.set_inheritable(True)
        os.environ["PMI_FD"] = str(self._given.fileno())
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def _relay(self) -> None:
        others = {self._rank: self._launcher, self._launcher: self._rank}
        with contextlib.suppress(OSError):
            while True:
                source = select.select([*others], [], [])[0][0]
                if not (message := source.recv(1 << 16)):
                    break
                self.has_spoken |= source is self._rank
                others[source].sendall(message)
        self._rank.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._given.close()
        self._thread.join()


def _code_of(observer: Observer) -> dict[str, str]:
    """Identify the programs and libraries that a rank used, since each node may have its copy."""
    names = (name for access, name in observer.accesses if access == "run" or _LIBRARY.search(name))
    # The cache, which holds the pinned environments, and the builds are shared by all nodes.
    shared = (*observer.temporary, *([sys.prefix] if runs_pinned() else []))
    versions = {}
    for path in (Path(name) for name in names if not name.startswith(shared)):
        with contextlib.suppress(OSError):
            size = path.stat().st_size
            versions[str(path)] = str(path_digest(path) if size < _MAX_HASHED_BYTES else size)
    return versions


def main(folder: str, temporary: str, *words: str) -> None:
    """Run `words`. `temporary` is the JSON list of the observer's temporary folders."""
    number = next(filter(None, map(os.environ.get, _RANK_VARIABLES)), f"{os.getpid()}")
    observer = _RankObserver([*map(Path, json.loads(temporary))])
    relay = _PmiRelay(int(os.environ["PMI_FD"])) if "PMI_FD" in os.environ else None
    writing = threading.Lock()

    def report(error: str | None, *, is_described: bool = False) -> None:
        has_joined = observer.has_connected or bool(relay and relay.has_spoken)
        can_tell = observer.is_tracing if observer.ports else bool(relay)
        content = RankReport(
            followed=observer.followed(),
            has_joined=has_joined if has_joined or can_tell else None,
            cpus=len(os.sched_getaffinity(0)),
            code=_code_of(observer) if is_described else {},
            libraries=libraries_loaded(observer.accesses) if is_described else {},
            error=error,
        )
        partial = Path(folder, f"{number}.partial")
        partial.write_text(json.dumps(content))
        partial.replace(partial.with_suffix(".json"))

    def report_meanwhile() -> None:  # a rank that hangs is killed together with this process
        while True:
            time.sleep(_REPORT_EVERY_S)
            with writing:
                report(None)

    def run(**options: Any) -> children.Finished:
        try:
            status = subprocess.run(words, close_fds=False, **options).returncode
        except OSError as error:
            return children.Finished(error=("crashed", children.not_started(words[0], error)))
        children.end_all()
        return children.Finished(error=("crashed", children.ending(status)) if status else None)

    threading.Thread(target=report_meanwhile, daemon=True).start()
    try:
        done = run_observed(run, observer)
    except MachineFault:  # another rank has failed, and the launcher is ending this one
        os._exit(1)
    with writing:
        report(done.error and done.error[1], is_described="SLURM_PROCID" in os.environ)
        if relay:
            relay.close()
        os._exit(1 if done.error else 0)
