"""Starts the supervisor's processes, keeps the ends of their output, and leaves none behind."""

import collections
import contextlib
import ctypes
import errno
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from provenbench.model.disturbance import Lost
from provenbench.model.job import runs_pinned
from provenbench.model.measurement import Background, Failure, FailureStatus
from provenbench.worker.observation.observer import peak_of
from provenbench.worker.timing.scheduling import (
    Losses,
    Snapshot,
    children_cpu_s,
    cpus_of,
    thread_waited_s,
    threads_of,
)

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_GET_CHILD_SUBREAPER = 1, 36, 37
LOG_BYTES = 16_000
OUTPUT_BYTES = 2**25
TOO_LONG_TO_CHECK = f"printed over {OUTPUT_BYTES >> 20} MiB, which is too long to check: use a file"
TRANSIENT_ERRORS = (errno.ENOMEM, errno.EAGAIN, errno.ENFILE, errno.EBUSY, errno.ETXTBSY)
_spared: set[int] = set()


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, even if this process is stopped."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


@contextlib.contextmanager
def adopting_orphans() -> Iterator[Callable[[], None]]:
    """Adopt orphans within the block, and give a function that kills the block's descendants.

    Children that this process had before the block are left alone, and so are `spared` ones.
    """
    libc, was_adopting, earlier = ctypes.CDLL(None), ctypes.c_int(), set[int]()
    libc.prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(was_adopting), 0, 0, 0)
    with contextlib.suppress(ChildProcessError):  # with no child, /proc need not be searched
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        earlier.update(_children())

    def end_descendants() -> None:
        while later := set(_children()) - earlier - _spared:
            _kill(later)

    adopt_orphans()
    try:
        yield end_descendants
    finally:
        libc.prctl(_PR_SET_CHILD_SUBREAPER, was_adopting.value, 0, 0, 0)


@contextlib.contextmanager
def spared(child: int) -> Iterator[None]:
    """Mark a worker as no orphan, so that it goes on when another worker's orphans are killed."""
    _spared.add(child)
    try:
        yield
    finally:
        _spared.discard(child)


def end_all() -> None:
    """Kill and reap every descendant, even one that has moved to a session of its own."""
    while _any_running():
        _kill(_children())


def end_all_but(kept: Collection[int]) -> None:
    """Kill and reap every child but some, and the orphans that this leaves."""
    while others := set(_children()) - set(kept):
        _kill(others)


def _kill(children: Iterable[int]) -> None:
    for child in children:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _any_running() -> bool:
    """Reap the children that have ended, and tell whether there are others."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            continue
    except ChildProcessError:
        return False
    return True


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


def not_started(program: str, error: OSError) -> str:
    """Say why a program could not start, as the end of a sentence."""
    why = f"`{program}` could not start: {error.strerror}"
    if error.errno == errno.ENOENT and "/" not in program and runs_pinned():
        why += ". A pinned environment has only the programs of its lock, so add this one there"
    return why


def await_own_end(status: int) -> None:
    """Wait a moment if a child died of a signal that may be on its way to this process too.

    A scheduler or a shutdown signals every process, and that must not be stored as a crash.
    """
    if -status in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL):
        time.sleep(1)


class Tail:
    """The last bytes of a pipe, which a thread drains."""

    def __init__(
        self, pipe: IO[bytes] | None, most_bytes: int = LOG_BYTES, writer: int | None = None
    ) -> None:
        """If the `writer` is given, its process group is killed once it has written too much."""
        assert pipe
        self._most_bytes, self._writer = most_bytes, writer
        # Whole chunks are dropped, so that a writer never waits for bytes to be moved.
        self._chunks: collections.deque[bytes] = collections.deque()
        self.truncated = False
        self._thread = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._thread.start()

    def _drain(self, pipe: IO[bytes]) -> None:
        kept_bytes = 0
        with pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                self._chunks.append(chunk)
                kept_bytes += len(chunk)
                self.truncated |= kept_bytes > self._most_bytes
                if self.truncated and self._writer:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(self._writer, signal.SIGKILL)
                while kept_bytes - len(self._chunks[0]) >= self._most_bytes:
                    kept_bytes -= len(self._chunks.popleft())

    def text(self) -> str:
        return self.content().decode(errors="replace")

    def content(self) -> bytes:
        """Wait for the pipe to close, and return what was kept. Call `end_all` first."""
        self._thread.join()
        return b"".join(self._chunks)[-self._most_bytes :]


def worker_words(*arguments: str) -> list[str]:
    """Return the command that runs another worker module in this same Python."""
    flags = ["-s"] if sys.flags.no_user_site else []
    return [sys.executable, *flags, str(Path(__file__).parent.with_name("boot.py")), *arguments]


def with_python_path(variables: Mapping[str, str], folders: Sequence[str]) -> dict[str, str]:
    """Return the variables, with some folders put ahead of those in their PYTHONPATH."""
    path = os.pathsep.join(filter(None, [*folders, variables.get("PYTHONPATH")]))
    return {**variables, "PYTHONPATH": path} if folders else dict(variables)


def start(words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    options = {"stdin": subprocess.DEVNULL} | options
    return subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True, **options)


@dataclass
class Finished:
    """A program's run: its output, its time and how it ended."""

    stdout: str = ""
    stderr: str = ""
    wall_ms: float = 0.0
    stdout_bytes: bytes = b""
    peak_memory_bytes: int | None = None
    """The resident size of its largest process, where that can be told."""
    truncated: bool = False
    """Whether the start of the output was dropped."""
    background: Background | None = None
    error: tuple[FailureStatus, str] | None = None
    """A status, and the end of a sentence about the program."""
    transient: bool = False
    """Whether the error is the machine's, and may pass."""
    cpu_ms: float = 0.0
    """The user and system time of all its processes."""
    lost: Lost = field(default_factory=dict)

    @property
    def log(self) -> str:
        return "\n".join(text[-LOG_BYTES // 2 :] for text in (self.stdout, self.stderr) if text)

    def failure(self, subject: str) -> Failure | None:
        """Return the failure, if any, with a reason that starts with `subject`."""
        if not self.error:
            return None
        said = " ".join((self.stderr.strip() or self.stdout).split())[-300:]
        reason = f"{subject} {self.error[1]}" + (f"; its output ends: `{said}`" if said else "")
        status = self.error[0]
        return {"status": status, "reason": reason, "log": self.log, "transient": self.transient}


def run(
    words: Sequence[str],
    folder: Path,
    timeout_s: float,
    linger_s: float = 0,
    *,
    limits_output: bool = False,
    **options: Any,
) -> Finished:
    """Run and time a program, and end whatever it left running.

    If what it left ends by itself within `linger_s`, the time lasts until then. With
    `limits_output`, a program is ended once it has printed more than `OUTPUT_BYTES`.
    """
    before, cpu_s, losses = Snapshot.now(), children_cpu_s(), Losses()
    supervisor_s, began = time.process_time(), time.perf_counter_ns()
    try:
        child = start(words, stderr=subprocess.PIPE, cwd=folder, **options)
    except OSError as error:
        why = not_started(words[0], error)
        return Finished(error=("crashed", why), transient=error.errno in TRANSIENT_ERRORS)
    writer = child.pid if limits_output else None
    tails = Tail(child.stdout, OUTPUT_BYTES, writer), Tail(child.stderr, OUTPUT_BYTES)
    in_time, ended, late_s = _await_exit(child.pid, timeout_s)
    supervisor_s = time.process_time() - supervisor_s
    if not in_time:
        os.kill(child.pid, signal.SIGKILL)
    seen, cpus = threads_of(child.pid), cpus_of(child.pid)
    _, code, usage = os.wait4(child.pid, 0)
    status = child.returncode = os.waitstatus_to_exitcode(code)
    # The kernel counts the memory that a child shared with this process before it became a program.
    peak_bytes = 1024 * usage.ru_maxrss
    if late_s is None:  # The program's own time is then the only clue to when it exited.
        own_s = children_cpu_s() - cpu_s + seen.waited_s
        # Where a sandbox hides the scheduler's counts, a slow start cannot be told from a wait.
        late_s = max(0, (ended - began) / 1e9 - own_s) if seen.ran_s else 0
    done = Finished(peak_memory_bytes=peak_bytes if peak_bytes > 1.1 * peak_of("self") else None)
    if not status and _any_running():
        done.background = "killed"
        if linger_s and _within(linger_s, _reap_all):
            done.background, ended = "waited for", time.perf_counter_ns()
    end_all()
    done.stdout_bytes, done.wall_ms = tails[0].content(), (ended - began) / 1e6
    # The program may share a CPU with the supervisor, whose work is no disturbance.
    waited_s = max(0, seen.waited_s + late_s - supervisor_s)
    losses.add(before, seen._replace(waited_s=waited_s), cpus)
    done.lost, done.cpu_ms = losses.lost, (children_cpu_s() - cpu_s) * 1e3
    done.stdout, done.stderr = done.stdout_bytes.decode(errors="replace"), tails[1].text()
    done.truncated = any(tail.truncated for tail in tails)
    if limits_output and tails[0].truncated:
        done.error, done.stdout = ("wrong", TOO_LONG_TO_CHECK), ""
    elif not in_time:
        done.error = "timeout", f"did not end within the time-out of {timeout_s:g} s"
    elif status:
        await_own_end(status)
        done.error, done.transient = ("crashed", ending(status)), status == -signal.SIGKILL
    return done


def _await_exit(process: int, timeout_s: float) -> tuple[bool, int, float | None]:
    """Return whether a child exited in time, the clock's reading, and how late that reading was.

    On a busy machine this thread waits for a CPU before it can read the clock, and the wait is part
    of the child's time. The seconds are None if the child had exited before this call.
    """
    flags = os.WEXITED | os.WNOWAIT
    if os.waitid(os.P_PID, process, flags | os.WNOHANG):
        return True, time.perf_counter_ns(), None
    waited_s = thread_waited_s()
    in_time = _within(timeout_s, lambda: os.waitid(os.P_PID, process, flags))
    return in_time, time.perf_counter_ns(), thread_waited_s() - waited_s


def _within(seconds: float, wait: Callable[[], object]) -> bool:
    """Call `wait`, and tell whether it returned in time. Polling would round a time up."""

    def expire(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        wait()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TimeoutError:
        return False
    return True


def _reap_all() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
