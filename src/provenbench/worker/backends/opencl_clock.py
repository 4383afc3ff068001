"""The clock of the `opencl` back end: two of the harness's kernels around a call.

A library's own event may cover only its last kernel, and NVIDIA's driver gives markers no true
times. The first kernel spins while Python prepares the launches. A user event would deadlock a call
that waits.
"""

import ctypes
import functools
import statistics
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from provenbench.model.workload import Wrong
from provenbench.worker.discovery import devices
from provenbench.worker.timing.clocks import CallTimes, Clock

_SOURCE = """
kernel void spin(uint turns, global uint *never) {
  uint x = turns;
  for (uint turn = 0; turn < turns; turn++) x = (x ^ x >> 7) * 2654435761u + 1;
  if (turns && !x) *never = x;
}
"""
_TRIAL_TURNS, _SPEED_TURNS = 2**17, 2**13


class OtherQueues(list[cl.CommandQueue]):
    """A workload's own queues. They must be idle when the clock stops."""

    hold: Any = None
    """While the device is held, what every queue must wait for."""

    def watch(self) -> None:
        """Note every new queue, through a subclass: pyopencl's own class cannot be patched."""
        plain, others = cl.CommandQueue, self

        class CommandQueue(cl.CommandQueue):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                super().__init__(*arguments, **options)
                others.append(self)
                if others.hold and others.hold.context == self.context:
                    cl.enqueue_barrier(self, wait_for=[others.hold])

        for module in list(sys.modules.values()):
            names = getattr(module, "__dict__", {})
            if module is not cl._cl and names.get("CommandQueue") is plain:
                names["CommandQueue"] = CommandQueue


def _finisher(queue: cl.CommandQueue) -> Callable[[], object]:
    return functools.partial(devices.loader()["clFinish"], ctypes.c_void_p(queue.int_ptr))


class OpenclClock(Clock):
    has_device_time = True

    def __init__(self, queue: cl.CommandQueue, others: OtherQueues) -> None:
        super().__init__(_finisher(queue))
        self._queue, self._others = queue, others
        self._late_ms: list[float] = []
        self._wall_ms: list[float] = []
        self._turns_per_ms = 0.0

    def time(self, call: Callable[[], object]) -> float:
        wall_ms = super().time(call)
        if self._others:
            # The second wait is on idle queues: it shows what a wait costs by itself.
            self._late_ms.append(self._wait_ms(self._others) - self._wait_ms(self._others))
            self._wall_ms.append(wall_ms)
            for queue in self._others:
                if queue.device != self._queue.device:
                    raise Wrong(f"the workload made a queue on another device: {queue.device.name}")
            del self._others[16:-16]  # a workload may make a new queue in every call
        return wall_ms

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> CallTimes:
        turns, timed, now_ns = int(hold_ms * self._calibrated()), self._timed_queue, self._now_ns
        events: list[cl.Event] = []
        launch_ms = 0.0

        def queues() -> list[cl.CommandQueue]:
            every = [self._queue, *self._others]
            return [queue for queue in every if queue != timed and queue.context == timed.context]

        def bracketed() -> object:
            nonlocal launch_ms
            began = now_ns()
            self._others.hold = first = self._spin(turns)
            for queue in queues():
                timed.flush()
                cl.enqueue_barrier(queue, wait_for=[first])
            try:
                result = call()
            finally:
                self._others.hold = None
            markers = [cl.enqueue_marker(queue) for queue in queues()]
            for queue in queues():
                queue.flush()
            events.extend([first, self._spin(0, markers)])
            launch_ms = (now_ns() - began) / 1e6
            events[1].wait()
            return result

        wall_ms, (first, last) = Clock.time(self, bracketed), events
        self._wait_ms(self._others)
        device_ms = 0 if self.fault else (last.profile.start - first.profile.end) / 1e6
        return CallTimes(wall_ms, device_ms, launch_ms, launch_ms < _duration_ms(first))

    def speed(self) -> float | None:
        self._calibrated()
        (event := self._spin(_SPEED_TURNS)).wait()
        return None if self.fault else 1 / _duration_ms(event)

    def close(self) -> None:
        if self._late_ms:
            late_ms = statistics.median(self._late_ms)
            if late_ms > max(0.01, 0.02 * statistics.median(self._wall_ms)):
                raise Wrong(
                    f"work was still running on another queue for {late_ms:.3g} ms after the "
                    "clock stopped; finish that queue inside `run`"
                )

    @functools.cached_property
    def _timed_queue(self) -> cl.CommandQueue:
        """The workload's queue if it is in order and has profiling, or else a new queue."""
        queue, profiling = self._queue, cl.command_queue_properties.PROFILING_ENABLE
        if queue.properties == profiling:
            return queue
        return cl.CommandQueue(queue.context, queue.device, profiling)

    def _calibrated(self) -> float:
        """Return the spinning kernel's turns in a millisecond, and test the device's clock once."""
        if not self._turns_per_ms:
            wall_ms, device_ms = min(self._trial_ms() for _ in range(3))
            self._turns_per_ms = _TRIAL_TURNS / wall_ms
            # No device takes under 0.1 ns for a turn, or longer than the host waited.
            if not _TRIAL_TURNS * 1e-7 < device_ms <= wall_ms:
                self.fault = f"it gives {device_ms * 1e6:,.0f} ns for 131,072 dependent steps"
        return self._turns_per_ms

    def _trial_ms(self) -> tuple[float, float]:
        began = self._now_ns()
        (event := self._spin(_TRIAL_TURNS)).wait()
        return (self._now_ns() - began) / 1e6, _duration_ms(event)

    def _spin(self, turns: int, after: Sequence[cl.Event] = ()) -> cl.Event:
        kernel, _ = _spinner(self._queue.context)
        kernel.set_arg(0, np.uint32(turns))
        return cl.enqueue_nd_range_kernel(self._timed_queue, kernel, (1,), (1,), wait_for=[*after])

    def _wait_ms(self, queues: Sequence[cl.CommandQueue]) -> float:
        finishers = list(map(_finisher, queues))
        began = self._now_ns()
        for finish in finishers:
            finish()
        return float(self._now_ns() - began) / 1e6


def _duration_ms(event: cl.Event) -> float:
    return (event.profile.end - event.profile.start) / 1e6


def built_quietly(context: cl.Context, source: str) -> cl.Program:
    """Build the harness's own kernels, of which NVIDIA's compiler always has something to say."""
    with warnings.catch_warnings(action="ignore"):
        return cl.Program(context, source).build(cache_dir=False)  # type: ignore[arg-type,no-any-return]


@functools.lru_cache(1)
def _spinner(context: cl.Context) -> tuple[cl.Kernel, cl.Buffer]:
    kernel = cl.Kernel(built_quietly(context, _SOURCE), "spin")
    never = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
    kernel.set_arg(1, never)
    return kernel, never
