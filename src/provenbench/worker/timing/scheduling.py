"""Reads from the kernel's scheduler how much time a process lost to other work or a CPU quota.

Time is lost to other work only where the process waited for a CPU *and* others used its CPUs. So a
program that sleeps loses none, and neither does one whose own threads outnumber the cores.
"""

import contextlib
import io
import math
import operator
import os
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from provenbench.model.disturbance import Lost
from provenbench.worker import cgroups

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")
"""The unit of the times in /proc/stat."""
_ASLEEP_S = 0.0015
"""A process that used less CPU time than this, and was not seen to wait, was asleep."""
_FALLING_ASLEEP_S = 0.0002
"""How long a thread that has finished its work may still be counted as running."""


class Threads(NamedTuple):
    """The seconds that some threads have run, and have waited for a CPU."""

    ran_s: float = 0.0
    waited_s: float = 0.0


def _read(name: str) -> bytes:
    """Read a file of /proc. These are read around every turn, and pathlib takes twice as long."""
    with io.FileIO(name) as file:
        return file.readall()


def threads_of(process: int | str) -> Threads:
    """Add up a process's threads. Once it has exited, only its first thread is left to read."""
    ran_ns = waited_ns = 0
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{process}/task"):  # noqa: PTH208
            with contextlib.suppress(OSError, ValueError):
                ran, waited, _ = map(int, _read(f"/proc/{process}/task/{thread}/schedstat").split())
                ran_ns, waited_ns = ran_ns + ran, waited_ns + waited
    return Threads(ran_ns / 1e9, waited_ns / 1e9)


def thread_waited_s() -> float:
    """Return how long the calling thread has waited for a CPU, or 0 if the kernel does not say."""
    with contextlib.suppress(OSError, ValueError):
        _, waited_ns, _ = map(int, _read("/proc/thread-self/schedstat").split())
        return waited_ns / 1e9
    return 0.0


def cpus_of(process: int) -> set[int]:
    """Return the CPUs that a process may use, or the caller's if the kernel does not say."""
    with contextlib.suppress(OSError):
        return os.sched_getaffinity(process)
    return os.sched_getaffinity(0)


def children_cpu_s() -> float:
    """Return the CPU time of the children that this process has waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass(frozen=True)
class Snapshot:
    """The machine's counters at one moment."""

    at_s: float
    own_s: float
    """The CPU time of this process, and of the children that it has waited for."""
    contended_s: float
    """How long a busy CPU has had a second task waiting. It stays 0 without /proc/pressure."""
    lines: dict[bytes, bytes]
    """The lines of /proc/stat, by their first word."""
    throttled_s: tuple[float, ...] = ()
    """How long each CPU quota over this process has kept tasks from running."""

    @classmethod
    def now(cls) -> "Snapshot":
        contended_s = 0.0
        with contextlib.suppress(OSError):
            some = _read("/proc/pressure/cpu").partition(b"\n")[0]
            contended_s = int(some.rpartition(b"=")[2]) / 1e6
        lines = dict(s.partition(b" ")[::2] for s in _read("/proc/stat").splitlines())
        own_s = time.process_time() + children_cpu_s()
        return cls(time.perf_counter(), own_s, contended_s, lines, cgroups.throttled_s())

    @property
    def other_tasks(self) -> int:
        """How many tasks of the whole machine are running or waiting, apart from the reader."""
        return int(self.lines.get(b"procs_running", 1)) - 1

    def idle_and_stolen_s(self, names: list[bytes]) -> tuple[float, float]:
        rows = [[*map(int, self.lines[name].split())] for name in names]
        return _TICK_S * sum(r[3] + r[4] for r in rows), _TICK_S * sum(r[7] for r in rows)


@dataclass
class Losses:
    """Adds up the spans in which one process was timed."""

    wall_s: float = 0.0
    cpu_s: float = 0.0
    waited_s: float = 0.0
    others_s: float = 0.0
    """The CPU time of other work, on the CPUs that the process may use."""
    stolen_s: float = 0.0
    throttled_s: float = 0.0
    """How long a CPU quota kept the process from running."""
    _spans: int = 0
    _doubtful_readings: int = 0

    def add(
        self, start: Snapshot, seen: Threads, cpus: set[int], *, is_apart: bool = False
    ) -> None:
        """Add the span from `start` until now. `seen` is what the readable threads did in it.

        `is_apart` says that those threads belong to another process, which is still running.
        """
        end = Snapshot.now()
        wall_s, cpu_s = end.at_s - start.at_s, end.own_s - start.own_s
        cpu_s += seen.ran_s if is_apart else 0
        every = [n for n in end.lines if n[:3] == b"cpu" and n[3:] and n in start.lines]
        allowed = [name for name in every if int(name[3:]) in cpus] or every
        names = [b"cpu"] if allowed == every else allowed  # the total is rounded only once
        (idle_s, stolen_s), before = end.idle_and_stolen_s(names), start.idle_and_stolen_s(names)
        idle_s, stolen_s = idle_s - before[0], stolen_s - before[1]
        busy_s = len(allowed) * wall_s - idle_s - stolen_s
        waited_s = seen.waited_s
        if not is_apart:
            most_s = min(wall_s - cpu_s - waited_s, busy_s - cpu_s - _TICK_S * len(names))
            waited_s += _unseen_wait_s(start, end, cpu_s - seen.ran_s, len(allowed), most_s)
        self.waited_s += waited_s
        throttled_s = max(map(operator.sub, end.throttled_s, start.throttled_s), default=0)
        # Others in the group may have been throttled while this process slept. Its CPU time stands
        # in for its waiting where the kernel does not tell that.
        self.throttled_s += min(throttled_s, max(waited_s, cpu_s if cpu_s > _ASLEEP_S else 0))
        self.others_s += busy_s - cpu_s
        self.stolen_s += stolen_s * cpu_s / max(busy_s, cpu_s, 1e-9)
        self.wall_s, self.cpu_s = self.wall_s + wall_s, self.cpu_s + cpu_s
        self._spans += 1
        # Rounding alone can look like other work, unless some is seen to be running. The
        # threads of the measured process may be what is running.
        is_in_doubt = waited_s > 0 and 0 < busy_s - cpu_s < _TICK_S * len(names)
        if is_apart or end.other_tasks <= 0 or (is_in_doubt and _are_others_gone()):
            self._doubtful_readings += len(names)

    @contextlib.contextmanager
    def watching(self, other: int | None = None) -> Iterator[None]:
        """Add the time of a `with` block, for this process or the one whose id is `other`."""
        start, before = Snapshot.now(), threads_of(other or "self")
        yield
        after = threads_of(other or "self")
        seen = Threads(*(max(0, new - old) for new, old in zip(after, before, strict=True)))
        self.add(start, seen, os.sched_getaffinity(0), is_apart=bool(other))

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def lost(self) -> Lost:
        """The share of the time that was lost, by cause."""
        others_s = self.others_s - _TICK_S * math.sqrt(self._doubtful_readings)
        stolen_s = self.stolen_s - _TICK_S * math.sqrt(self._spans)
        # The scheduler counts throttled time as waiting too.
        waited_s = max(0, min(self.waited_s - self.throttled_s, others_s))
        lost_s: Lost = {"cpu": waited_s, "steal": stolen_s, "quota": self.throttled_s}
        span_s = max(self.wall_s, self.cpu_s + waited_s + self.throttled_s)
        return {cause: round(s / span_s, 4) for cause, s in lost_s.items() if s > 0}


def _are_others_gone() -> bool:
    """Look for running tasks again, once this process's other threads have gone to sleep."""
    time.sleep(_FALLING_ASLEEP_S)
    return Snapshot.now().other_tasks <= 0


def _unseen_wait_s(start: Snapshot, end: Snapshot, ran_s: float, cpus: int, most_s: float) -> float:
    """Estimate the waiting of threads and children that have ended, and so cannot be read.

    They are taken to have waited as other tasks did just then. The kernel's count of contention is
    a mean over all busy CPUs, and counts a long queue as one task. So the estimate grows with the
    number of tasks that may have shared each of their `cpus`, but only as far as `most_s`.
    """
    contended = min(1.0, (end.contended_s - start.contended_s) / (end.at_s - start.at_s))
    least_s = max(0, ran_s) * contended
    rivals = min(start.other_tasks, end.other_tasks) / cpus
    return max(least_s, min(least_s * rivals, most_s))


def move_to_cpu(number: int | None) -> None:
    """Move this thread to one of its allowed CPUs, without pinning it there.

    Cores differ in speed from moment to moment, so both sides of a pair start on the same one.
    """
    if number is None:
        return
    cpus = sorted(os.sched_getaffinity(0))
    with contextlib.suppress(OSError):  # a sandbox may refuse it
        os.sched_setaffinity(0, [cpus[number % len(cpus)]])
        os.sched_setaffinity(0, cpus)
