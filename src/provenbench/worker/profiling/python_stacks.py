"""Samples Python and native frames together, with py-spy: of timed calls, or of a command."""

from __future__ import annotations

import itertools
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from provenbench.model.profile import UNPACED_HZ, Profile, RawFrame, RawStack
from provenbench.model.workload import Unavailable
from provenbench.worker.profiling import CallProfiler, py_spy
from provenbench.worker.timing.scheduling import thread_waited_s

if TYPE_CHECKING:
    from provenbench.worker.timing.clocks import Clock

_FRAME = re.compile(r"(.*) \((.*)\)", re.DOTALL)
_HARNESS = re.compile(r"worker/(timing|backends|judging)/\w+\.py$")
_SETTLING_S, _MOST_SETTLING_S = 0.01, 3
_HOW_TO_ALLOW = (
    "py-spy needs CPython, and `ptrace`: check `sysctl kernel.yama.ptrace_scope`, which must be 0 "
    "or 1, and that no debugger is attached"
)


class StackSampler(CallProfiler):
    """Keeps the calling thread's samples that lie within `_profiled_call`."""

    def __init__(self, clock: Clock, tools: Path, rate_hz: int) -> None:
        self._clock, self._program, self._rate_hz = clock, tools / "py-spy", rate_hz
        # py-spy stalls while it reads a library's symbols. At a set rate it then catches up with a
        # burst of samples, which would all fall on one function.
        self.needs_warm_up = rate_hz != UNPACED_HZ
        self._folder = tempfile.TemporaryDirectory()
        self._spy: py_spy.PySpy | None = None

    def start(self) -> None:
        try:
            self._spy = py_spy.PySpy(self._program, self._rate_hz, Path(self._folder.name))
        except OSError as error:
            raise Unavailable(_not_attached(str(error))) from None

    def settle(self) -> None:
        """Spin until py-spy lets this thread run most of the time, and so has caught up."""
        give_up = time.perf_counter() + _MOST_SETTLING_S
        while (began := time.perf_counter()) < give_up:
            runnable_s = time.thread_time() + thread_waited_s()
            while time.perf_counter() < began + _SETTLING_S:
                continue
            runnable_s = time.thread_time() + thread_waited_s() - runnable_s
            if runnable_s > (time.perf_counter() - began) / 2:
                return

    def time(self, call: Callable[[], object]) -> float:
        return _profiled_call(self._clock, call)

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
        return {"stacks": stacks}

    def close(self) -> None:
        if self._spy:
            self._spy.stop()
        self._folder.cleanup()


def _profiled_call(clock: Clock, call: Callable[[], object]) -> float:
    """Time a call. This function's frame tells the call's samples from the gate's."""
    return clock.time(call)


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
