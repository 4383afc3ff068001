"""Starts the supervisor's processes, keeps the ends of their output, and leaves none behind."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from provenbench.model.measurement import Failure, FailureStatus

_PR_SET_CHILD_SUBREAPER = 36
LOG_BYTES = 16_000
OUTPUT_BYTES = 2**25


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_all() -> None:
    """Kill and reap every descendant, even one that has moved to a session of its own."""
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
    """Say how a process with this return code ended, such as `exited with status 1`."""
    if status == -signal.SIGKILL:
        return "was killed by signal 9, as the kernel does when memory runs out"
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def await_own_end(status: int) -> None:
    """Wait a moment if a child died of a signal that may be on its way to this process too.

    A scheduler or a shutdown signals every process, and that must not be stored as a crash.
    """
    if -status in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL):
        time.sleep(1)


class Tail:
    """The last bytes of a pipe, which a thread drains."""

    def __init__(self, pipe: IO[bytes] | None, most_bytes: int = LOG_BYTES) -> None:
        assert pipe
        self._kept = bytearray()
        self.truncated = False
        self._thread = threading.Thread(target=self._drain, args=(pipe, most_bytes), daemon=True)
        self._thread.start()

    def _drain(self, pipe: IO[bytes], most_bytes: int) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                self._kept += chunk
                self.truncated |= len(self._kept) > most_bytes
                del self._kept[:-most_bytes]

    def text(self) -> str:
        """Wait for the pipe to close, and return what was kept. Call `end_all` first."""
        self._thread.join()
        return self._kept.decode(errors="replace")


def worker_words(*arguments: str) -> list[str]:
    """Return the command that runs another worker module in this same Python."""
    flags = ["-s"] if sys.flags.no_user_site else []
    return [sys.executable, *flags, str(Path(__file__).parent.with_name("boot.py")), *arguments]


def start(words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True, **options
    )


@dataclass
class Finished:
    """A program's run: its output, its time and how it ended."""

    stdout: str = ""
    stderr: str = ""
    wall_ms: float = 0.0
    truncated: bool = False
    """Whether the start of the output was dropped."""
    error: tuple[FailureStatus, str] | None = None
    """A status, and the end of a sentence about the program."""

    @property
    def log(self) -> str:
        return "\n".join(text[-LOG_BYTES // 2 :] for text in (self.stdout, self.stderr) if text)

    def failure(self, subject: str) -> Failure | None:
        """Return the failure, if any, with a reason that starts with `subject`."""
        if not self.error:
            return None
        said = " ".join((self.stderr.strip() or self.stdout).split())[-300:]
        reason = f"{subject} {self.error[1]}" + (f"; its output ends: `{said}`" if said else "")
        return {"status": self.error[0], "reason": reason, "log": self.log}


def run(words: Sequence[str], folder: Path, timeout_s: float, **options: Any) -> Finished:
    """Run and time a program, and end whatever it left running."""
    expired = []

    def expire(*_: object) -> None:
        expired.append(True)
        os.kill(child.pid, signal.SIGKILL)

    began = time.perf_counter_ns()
    try:
        child = start(words, stderr=subprocess.PIPE, cwd=folder, **options)
    except OSError as error:
        return Finished(error=("crashed", f"`{words[0]}` could not start: {error.strerror}"))
    tails = Tail(child.stdout, OUTPUT_BYTES), Tail(child.stderr, OUTPUT_BYTES)
    # A wait with a time-out polls, which would round the time up to its steps.
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, timeout_s)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    wall_ms = (time.perf_counter_ns() - began) / 1e6
    signal.setitimer(signal.ITIMER_REAL, 0)
    status = child.wait()
    end_all()
    done = Finished(tails[0].text(), tails[1].text(), wall_ms, any(t.truncated for t in tails))
    if expired:
        done.error = "timeout", f"did not end within the time-out of {timeout_s:g} s"
    elif status:
        await_own_end(status)
        done.error = "crashed", ending(status)
    return done
