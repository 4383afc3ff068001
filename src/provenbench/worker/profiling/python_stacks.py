"""Samples Python and native frames together, with py-spy: of timed calls, or of a command."""

from __future__ import annotations

import collections
import itertools
import math
import re
import resource
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from provenbench.model import raw_frames
from provenbench.model.profile import MOST_PYTHON_HZ, Profile, Profiling, RawFrame, RawStack
from provenbench.model.workload import Unavailable
from provenbench.worker.profiling import CallProfiler, py_spy
from provenbench.worker.timing.scheduling import thread_waited_s

if TYPE_CHECKING:
    from provenbench.worker.timing.clocks import Clock

    _Timer = Callable[[Clock, Callable[[], object]], float]

_FRAME = re.compile(r"(.*) \((.*)\)", re.DOTALL)
_CODE_SEGMENT = re.compile(r"(?m)^\S+ r-xp .*/([^/\n]+)$")
_HARNESS = re.compile(r"worker/(timing|backends|judging)/\w+\.py$")
_AFTER_A_CANDIDATE = "_await_other_threads"
_SETTLING_S, _MOST_SETTLING_S = 0.01, 0.5
_PLAIN_SHARE, _TRIAL_SHARE = 0.1, 0.3
"""The shares of the time for calls whose samples do not count, and for finding native work."""
_PYTHON_GAIN = 3
"""Without native frames, py-spy can take at least so many times as many samples."""
_LEAST_NATIVE_SHARE, _LEAST_SLEEP = 0.08, 0.01
_HOW_TO_ALLOW = (
    "py-spy needs CPython, and `ptrace`: check `sysctl kernel.yama.ptrace_scope`, which must be 0 "
    "or 1, and that no debugger is attached"
)


class StackSampler(CallProfiler):
    """Keeps the calling thread's samples that lie within `profiled_call`."""

    def __init__(self, clock: Clock, asked: Profiling, tools: Path) -> None:
        self._clock, self._asked, self._program = clock, asked, tools / "py-spy"
        self._folder = tempfile.TemporaryDirectory()
        self._spy: py_spy.PySpy | None = None
        self._plain_s = self._asleep_s = 0.0
        self._rate_hz, self._calls, self._slowed_ms = asked["rate_hz"], 0, 0.0
        self._timers = self._phases()

    def time(self, call: Callable[[], object]) -> float:
        wall_ms = next(self._timers)(self._clock, call)
        if self._deadline < math.inf:
            self._calls, self._slowed_ms = self._calls + 1, self._slowed_ms + wall_ms
        self.is_done = time.perf_counter() > self._deadline
        return wall_ms

    def _phases(self) -> Iterator[_Timer]:
        """Yield the function that makes each call.

        A sleep goes on while py-spy has stopped the thread, and so gets too few samples. So some
        calls without py-spy first show how much of a call is spent asleep.

        py-spy stalls while it reads a library's symbols. It then catches up with a burst of samples
        on one function. So the first calls with native frames are left out.
        """
        asked, self._deadline = self._asked, math.inf
        self._with_native = asked["with_native"] is not False
        if self._with_native and asked["has_short_calls"]:
            yield from _repeated(self._time_plainly, _PLAIN_SHARE * asked["seconds"])
        if asked["with_native"] is None and not self._sleeps:
            self._attach()
            yield from _repeated(profiled_call, _TRIAL_SHARE * asked["seconds"])
            self._with_native = _has_native_work(self._stop())
            if not self._with_native:
                self._rate_hz = min(_PYTHON_GAIN * self._rate_hz, MOST_PYTHON_HZ)
        self._attach()
        if self._with_native:
            yield _time_unmarked
            if asked["has_short_calls"]:  # they meet new code for a while
                yield from _repeated(_time_unmarked, _PLAIN_SHARE * asked["seconds"])
            _await_catching_up()
        self._deadline = time.perf_counter() + asked["seconds"]
        yield from itertools.repeat(profiled_call)

    def _time_plainly(self, clock: Clock, call: Callable[[], object]) -> float:
        switches, runnable_s = _voluntary_switches(), _runnable_s()
        wall_ms = clock.time(call)
        if _voluntary_switches() > switches:
            self._asleep_s += max(0, wall_ms / 1e3 - (_runnable_s() - runnable_s))
        self._plain_s += wall_ms / 1e3
        return wall_ms

    @property
    def _sleeps(self) -> bool:
        return self._asleep_s > _LEAST_SLEEP * self._plain_s

    def _attach(self) -> None:
        try:
            folder = Path(self._folder.name)
            self._spy = py_spy.PySpy(
                self._program, folder, self._rate_hz, with_native=self._with_native
            )
            if self._sleeps:
                self._spy.keep_apart()
        except OSError as error:
            raise Unavailable(_not_attached(str(error))) from None

    def _stop(self) -> list[RawStack]:
        assert self._spy
        self._spy.stop()
        return within_calls(_stacks_in(Path(self._folder.name)))

    def profile(self) -> Profile:
        stacks, is_native = self._stop(), self._with_native
        has_native_work = is_native and (self._sleeps or _has_native_work(stacks))
        profile = Profile(stacks=stacks, with_native=is_native, has_native_work=has_native_work)
        profile["spied_calls"] = self._calls, self._slowed_ms
        if is_native and self._plain_s:
            profile["asleep_share"] = self._asleep_s / self._plain_s
        return profile

    def close(self) -> None:
        if self._spy:
            self._spy.stop()
        self._folder.cleanup()


def profiled_call(clock: Clock, call: Callable[[], object]) -> float:
    """Time a call. This function's frame tells the call's samples from the gate's."""
    return clock.time(call)


def within_calls(stacks: Iterable[RawStack]) -> list[RawStack]:
    """Keep the stacks that lie within `profiled_call`, without the harness's frames."""
    kept: list[RawStack] = []
    for frames, weight in stacks:
        names = [name for name, _ in frames]
        if profiled_call.__name__ in names:
            within = frames[names.index(profiled_call.__name__) + 1 :]
            of_workload = itertools.dropwhile(lambda frame: _HARNESS.search(frame[1]), within)
            kept.append(([] if _AFTER_A_CANDIDATE in names else list(of_workload), weight))
    return kept


def _has_native_work(stacks: Sequence[RawStack]) -> bool:
    native = (n for s, n in stacks if raw_frames.is_blocked(s) or raw_frames.is_in_extension(s))
    return sum(native) >= _LEAST_NATIVE_SHARE * sum(count for _, count in stacks)


def _time_unmarked(clock: Clock, call: Callable[[], object]) -> float:
    return clock.time(call)


def _repeated(timer: _Timer, seconds: float) -> Iterator[_Timer]:
    stop = time.perf_counter() + seconds
    yield timer
    while time.perf_counter() < stop:
        yield timer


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
        if _runnable_s() - runnable_s > (time.perf_counter() - began) / 3:
            return


def profile_of_command(folder: Path, asked: Profiling) -> Profile:
    """Read the samples of a command's main thread, or raise Unavailable."""
    if (folder / py_spy.ERROR).exists():
        raise Unavailable(_not_attached((folder / py_spy.ERROR).read_text("utf-8")))
    if not all((folder / name).exists() for name in (py_spy.STACKS, py_spy.MAPS)):
        raise Unavailable(
            "py-spy saw no Python run to its end. The command's Python must read PYTHONPATH, which "
            "`-I`, `-E` and `-S` prevent; `--profiler perf` works for any program"
        )

    def is_of_program(frames: list[RawFrame]) -> bool:
        roots = (frame[1] for frame in frames if raw_frames.is_python(frame))
        is_hook = any(file.endswith("sitecustomize.py") for _, file in frames)
        return not is_hook and not next(roots, "").endswith("threading.py")

    stacks = [stack for stack in _stacks_in(folder) if is_of_program(stack[0])]
    with_native = asked["with_native"] is not False
    return Profile(stacks=stacks, with_native=with_native, has_native_work=_has_native_work(stacks))


def _stacks_in(folder: Path) -> Iterator[RawStack]:
    """Read py-spy's lines, each of which is like `main (a.py);sort (lib.so) 12`.

    py-spy gives wrong names to the functions of a library whose code lies in several segments, as
    that of conda-forge's OpenBLAS does. Those frames are left unnamed.
    """
    maps = (folder / py_spy.MAPS).read_text("utf-8", "replace")
    segments = collections.Counter(_CODE_SEGMENT.findall(maps))

    def frame_in(match: re.Match[str]) -> RawFrame:
        return "[unknown]" if segments[PurePath(match[2]).name] > 1 else match[1], match[2]

    for line in (folder / py_spy.STACKS).read_text("utf-8", "replace").splitlines():
        stack, _, count = line.rpartition(" ")
        if count.isdecimal():
            yield (
                list(map(frame_in, filter(None, map(_FRAME.fullmatch, stack.split(";"))))),
                int(count),
            )


def _not_attached(said: str) -> str:
    return f"py-spy could not attach ({said[:300]}). {_HOW_TO_ALLOW}"
