"""Times one call.

A workload gets no reference to its clock. The clock reads a private copy of `time`, and waits
through a driver's C function, so that no patch of a Python library can reach either.
"""

import importlib.machinery
import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_time = importlib.util.module_from_spec(
    importlib.machinery.ModuleSpec("time", importlib.machinery.BuiltinImporter)  # type: ignore[arg-type]
)
_time.__spec__.loader.exec_module(_time)  # type: ignore[union-attr]


class Reading(NamedTuple):
    """A call's times in ms, with the device's clock running."""

    wall_ms: float
    device_ms: float
    """With the `overhead` of reading it. 0 where there is none."""
    launch_ms: float = 0.0
    """How long the host took to enqueue the work."""
    held: bool = True
    """Whether the device started only after that."""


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

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> Reading:
        """Time a call on both clocks. The device is kept busy for `hold_ms` before it starts."""
        return Reading(self.time(call), 0.0)

    def speed(self) -> float | None:
        """Return a number that is proportional to the device's clock frequency just now."""
        return None

    def scramble_predictor(self) -> None:
        """Overwrite what the CPU has learnt with a million random branches, on little data."""
        rng = np.random.default_rng()
        for _ in range(100):
            rng.random(1000).sort(kind="stable")  # the default sort has vector code

    def abandon(self) -> None:
        """Free what the calls hold, after the workload has failed."""

    def close(self) -> None:
        """Raise Wrong for a fault that shows only over many calls."""
