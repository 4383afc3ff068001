"""Samples Python and native frames together, with py-spy: of timed calls, or of a command."""

from __future__ import annotations

import itertools
import re
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from provenbench.model.profile import UNPACED_HZ, Profile, Profiling, RawFrame, RawStack
from provenbench.model.workload import Unavailable
from provenbench.worker.profiling import CallProfiler, py_spy
from provenbench.worker.timing.scheduling import thread_waited_s

if TYPE_CHECKING:
    from provenbench.worker.timing.clocks import Clock

_FRAME = re.compile(r"(.*) \((.*)\)", re.DOTALL)
_HARNESS = re.compile(r"worker/(timing|backends|judging)/\w+\.py$")
_SETTLING_S, _MOST_SETTLING_S = 0.01, 3
_UNPACED_SLOWDOWN = 15
_PLAIN_SHARE = 0.1
"""For this share of the time, calls are first made without py-spy."""
_HOW_TO_ALLOW = (
    "py-spy needs CPython, and `ptrace`: check `sysctl kernel.yama.ptrace_scope`, which must be 0 "
    "or 1, and that no debugger is attached"
)


class StackSampler(CallProfiler):
    """Keeps the calling thread's samples that lie within `_profiled_call`.

    py-spy stops the process for each sample. Unpaced, it lets the process run about equally long
    between any two samples, but a sleep goes on meanwhile. So the first calls, without py-spy, show
    how much of a call is spent asleep. At a set rate, py-spy falls behind while it reads a
    library's symbols, and then catches up with a burst. So the first call is left out.
    """

    def __init__(self, clock: Clock, asked: Profiling, tools: Path) -> None:
        self._clock, self._asked, self._program = clock, asked, tools / "py-spy"
        self._is_paced = asked["rate_hz"] != UNPACED_HZ
        self._folder = tempfile.TemporaryDirectory()
        self._spy: py_spy.PySpy | None = None
        self._deadline: float | None = None
        self._plain_s = self._asleep_s = 0.0
        self._plain_calls = 0

    def time(self, call: Callable[[], object]) -> float:
        seconds = self._asked["seconds"]
        if not (self._spy or self._is_paced):
            self._deadline = self._deadline or time.perf_counter() + _PLAIN_SHARE * seconds
            if not self._plain_calls or time.perf_counter() < self._deadline:
                return self._time_plainly(call)
        if self._spy:
            wall_ms = _profiled_call(self._clock, call)
        elif self._is_paced:
            self._attach()
            wall_ms = self._clock.time(call)
            _await_catching_up()
            self._deadline = time.perf_counter() + seconds
            return wall_ms
        else:  # the time that this call loses to reading symbols does not count
            self._attach()
            wall_ms = _profiled_call(self._clock, call)
            usual_s = _UNPACED_SLOWDOWN * self._plain_s / self._plain_calls
            self._deadline = time.perf_counter() + seconds - min(wall_ms / 1e3, usual_s)
        self.is_done = time.perf_counter() > (self._deadline or 0)
        return wall_ms

    def _time_plainly(self, call: Callable[[], object]) -> float:
        switches, runnable_s = _voluntary_switches(), _runnable_s()
        wall_ms = self._clock.time(call)
        if _voluntary_switches() > switches:
            self._asleep_s += max(0, wall_ms / 1e3 - (_runnable_s() - runnable_s))
        self._plain_s, self._plain_calls = self._plain_s + wall_ms / 1e3, self._plain_calls + 1
        return wall_ms

    def _attach(self) -> None:
        try:
            self._spy = py_spy.PySpy(self._program, self._asked["rate_hz"], Path(self._folder.name))
            self._spy.give_way()
        except OSError as error:
            raise Unavailable(_not_attached(str(error))) from None

    def profile(self) -> Profile:
        assert self._spy
        self._spy.stop()
        stacks: list[RawStack] = []
        for frames, count in _stacks_in(Path(self._folder.name)):
            names = [name for name, _ in frames]
            if _profiled_call.__name__ in names:
                within = frames[names.index(_profiled_call.__name__) + 1 :]
                of_workload = itertools.dropwhile(lambda frame: _HARNESS.search(frame[1]), within)
                stacks.append((list(of_workload), count))
        if self._is_paced:
            return {"stacks": stacks}
        return {"stacks": stacks, "asleep_share": self._asleep_s / self._plain_s}

    def close(self) -> None:
        if self._spy:
            self._spy.stop()
        self._folder.cleanup()


def _profiled_call(clock: Clock, call: Callable[[], object]) -> float:
    """Time a call. This function's frame tells the call's samples from the gate's."""
    return clock.time(call)


def _voluntary_switches() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def _runnable_s() -> float:
    return time.thread_time() + thread_waited_s()


def _await_catching_up() -> None:
    """Spin until py-spy lets this thread run most of the time."""
    give_up = time.perf_counter() + _MOST_SETTLING_S
    while (began := time.perf_counter()) < give_up:
        runnable_s = _runnable_s()
        while time.perf_counter() < began + _SETTLING_S:
            continue
        if _runnable_s() - runnable_s > (time.perf_counter() - began) / 2:
            return


def profile_of_command(folder: Path) -> Profile:
    """Read the samples of a command's main thread, or raise Unavailable."""
    if (folder / py_spy.ERROR).exists():
        raise Unavailable(_not_attached((folder / py_spy.ERROR).read_text("utf-8")))
    if not (folder / py_spy.STACKS).exists():
        raise Unavailable(
            "py-spy saw no Python run to its end. The command's Python must read PYTHONPATH, which "
            "`-I`, `-E` and `-S` prevent; `--profiler perf` works for any program"
        )

    def is_of_program(frames: list[RawFrame]) -> bool:
        roots = (file for _, file in frames if file.endswith((".py", ">")))
        is_hook = any(file.endswith("sitecustomize.py") for _, file in frames)
        return not is_hook and not next(roots, "").endswith("threading.py")

    return {"stacks": [stack for stack in _stacks_in(folder) if is_of_program(stack[0])]}


def _stacks_in(folder: Path) -> Iterator[RawStack]:
    """Read py-spy's lines, each of which is like `main (a.py);sort (lib.so) 12`."""
    for line in (folder / py_spy.STACKS).read_text("utf-8", "replace").splitlines():
        stack, _, count = line.rpartition(" ")
        matches = filter(None, map(_FRAME.fullmatch, stack.split(";")))
        if count.isdecimal():
            yield [(match[1], match[2]) for match in matches], int(count)


def _not_attached(said: str) -> str:
    return f"py-spy could not attach ({said[:300]}). {_HOW_TO_ALLOW}"
