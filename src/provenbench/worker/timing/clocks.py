"""Times one call, by wall time and by the device's clock.

A workload gets no reference to its clock. The clock reads a private copy of `time`, and waits
through a driver's C function, so that no patch of a Python library can reach either.
"""

import functools
import importlib.machinery
import importlib.util
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MOST_MISSES = 4
_LONGEST_HOLD_MS = 500
NEGLIGIBLE_LAUNCH = 0.01
"""A launch that takes under this share of a long call needs no hold."""
_time = importlib.util.module_from_spec(
    importlib.machinery.ModuleSpec("time", importlib.machinery.BuiltinImporter)  # type: ignore[arg-type]
)
_time.__spec__.loader.exec_module(_time)  # type: ignore[union-attr]


class CallTimes(NamedTuple):
    """A call's times in ms, with the device's clock running."""

    wall_ms: float
    device_ms: float
    """It includes the cost of reading the device's clock, and is 0 if there is no such clock."""
    launch_ms: float = 0.0
    """How long the host took to enqueue the work."""
    held: bool = True
    """Whether the device started only after all the work was enqueued."""


class Clock:
    """Wall time, from an idle device to an idle device. A subclass adds the device's own clock."""

    has_device_time = False
    fault: str | None = None
    """Why the device's clock cannot be true."""
    process: int | None = None
    """The id of the process in which the calls run, if not this one."""

    def __init__(self, wait: Callable[[], object] = int) -> None:
        """`wait` returns once the device is idle, with a status that is 0 unless it failed.

        The default is for the host: `int()` gives 0, with no Python frame inside the clock.
        """
        self._wait, self._now_ns = wait, _time.perf_counter_ns
        self._result: object = None

    def time(self, call: Callable[[], object]) -> float:
        """Return a call's synchronised wall time in ms."""
        wait, now_ns = self._wait, self._now_ns
        self._result = None
        wait()
        start = now_ns()
        result = call()
        status = wait()
        stop = now_ns()
        self._result = result
        if status:
            raise RuntimeError(f"the device's work ended with its driver's status {status}")
        return float(stop - start) / 1e6

    def take_result(self) -> object:
        """Hand over what the last call returned, which is kept so that freeing it is not timed."""
        result, self._result = self._result, None
        return result

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> CallTimes:
        """Time a call on both clocks. The device is kept busy for `hold_ms` before it starts."""
        return CallTimes(self.time(call), 0.0)

    def speed(self) -> float | None:
        """Return a number that is proportional to the device's clock frequency just now."""
        return None

    def scramble_predictor(self) -> None:
        """Make the CPU forget learnt branches, by taking a million random ones on little data."""
        rng = np.random.default_rng()
        for _ in range(100):
            rng.random(1000).sort(kind="stable")  # the default sort has vector code

    def abandon(self) -> None:
        """Free what the calls hold, after the workload has failed."""

    def close(self) -> None:
        """Raise Wrong for a fault that shows only over many calls."""


class DeviceTimer:
    """Reads device time without the launch: it holds the device meanwhile, as nvbench does.

    On a CPU the hold competes with the launch for a core, so every reading counts there.
    """

    def __init__(self, clock: Clock, *, is_gpu: bool) -> None:
        self._clock, self._is_gpu = clock, is_gpu
        self._launch_ms = 0.0
        self._misses = 0
        self.can_hold = True
        """False once calls have outlasted every hold."""

    @property
    def has_missed(self) -> bool:
        """Whether the last reading had to be dropped, and the next may do better."""
        return self._misses > 0

    def holds(self, *, is_long: bool) -> bool:
        """Tell whether the next call will be held, and so give no wall time."""
        return self.can_hold and (not is_long or (self._is_gpu and self._launch_ms > 0))

    def time(self, call: Callable[[], object], *, is_long: bool) -> tuple[float, float | None]:
        """Return a call's wall time, with any hold, and its device time if that is valid."""
        overhead_ms, holds = self._overhead_ms, self.holds(is_long=is_long)
        hold_ms = (0.1 if self._is_gpu else 0.5) + 2 * self._launch_ms
        reading = self._clock.read(call, hold_ms if holds else 0)
        is_negligible = reading.launch_ms < NEGLIGIBLE_LAUNCH * reading.wall_ms
        is_prompt = reading.held if holds else is_negligible
        if self._is_gpu and self.can_hold and not is_prompt:
            self._misses, self._launch_ms = self._misses + 1, reading.launch_ms
            is_hopeless = self._misses >= (2 if is_long else _MOST_MISSES)
            self.can_hold = not is_hopeless and 2 * reading.launch_ms < _LONGEST_HOLD_MS
            return reading.wall_ms, None
        self._misses = 0
        if holds:
            self._launch_ms = reading.launch_ms if self._is_gpu else min(reading.launch_ms, 1)
        device_ms = reading.device_ms - overhead_ms
        return reading.wall_ms, device_ms if 0 < device_ms <= reading.wall_ms else None

    @functools.cached_property
    def _overhead_ms(self) -> float:
        """The device time of a call that does nothing."""
        if not self._is_gpu:
            return 0.0
        return statistics.median(self._clock.read(int, 0.2).device_ms for _ in range(9))
