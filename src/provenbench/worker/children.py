"""Starts the supervisor's processes, keeps the ends of their output, and leaves none behind."""

import contextlib
import ctypes
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

_PR_SET_CHILD_SUBREAPER = 36
LOG_BYTES = 16_000


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_all() -> None:
    """Kills and reaps every descendant, even one that has moved to a session of its own."""
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        for child in _children():
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def ending(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


class Tail:
    """Drains a pipe, and keeps only its last bytes."""

    def __init__(self, pipe: IO[bytes] | None, most_bytes: int = LOG_BYTES) -> None:
        assert pipe
        self._kept = bytearray()
        self.cut = False
        self._thread = threading.Thread(target=self._drain, args=(pipe, most_bytes), daemon=True)
        self._thread.start()

    def _drain(self, pipe: IO[bytes], most_bytes: int) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                self._kept += chunk
                self.cut |= len(self._kept) > most_bytes
                del self._kept[:-most_bytes]

    def clear(self) -> None:
        self._kept.clear()

    def text(self) -> str:
        """Call it after `end_all`."""
        self._thread.join()
        return self._kept.decode(errors="replace")


def start(words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True, **options
    )
