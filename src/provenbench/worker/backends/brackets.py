"""A kernel that does nothing for a chosen time. Its events bracket a call on the device's clock."""

import functools
from time import perf_counter

import numpy as np
import pyopencl as cl

_SOURCE = """
kernel void spin(uint turns, global uint *never) {
  uint x = turns;
  for (uint turn = 0; turn < turns; turn++) x = (x ^ x >> 7) * 2654435761u + 1;
  if (turns && !x) *never = x;
}
"""
_TRIAL_TURNS = 2**17


class Brackets:
    def __init__(self, context: cl.Context) -> None:
        self._kernel = cl.Kernel(cl.Program(context, _SOURCE).build(cache_dir=False), "spin")  # type: ignore[arg-type]
        self._never = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
        self._kernel.set_arg(1, self._never)
        self._turns_per_ms = 0.0
        self.clock_fault: str | None = None
        """Why the device's clock cannot be true."""

    def spin(self, queue: cl.CommandQueue, ms: float) -> cl.Event:
        if not self._turns_per_ms:
            wall_ms, device_ms = min(self._trial_ms(queue) for _ in range(3))
            self._turns_per_ms = _TRIAL_TURNS / wall_ms
            # No device takes under 0.1 ns for a turn, or longer than the host waited.
            if not _TRIAL_TURNS * 1e-7 < device_ms <= wall_ms:
                self.clock_fault = f"it gives {device_ms * 1e6:,.0f} ns for 131,072 dependent steps"
        return self._enqueue(queue, int(ms * self._turns_per_ms))

    def _trial_ms(self, queue: cl.CommandQueue) -> tuple[float, float]:
        start = perf_counter()
        event = self._enqueue(queue, _TRIAL_TURNS)
        event.wait()
        return (perf_counter() - start) * 1e3, (event.profile.end - event.profile.start) / 1e6

    def _enqueue(self, queue: cl.CommandQueue, turns: int) -> cl.Event:
        self._kernel.set_arg(0, np.uint32(turns))
        return cl.enqueue_nd_range_kernel(queue, self._kernel, (1,), (1,))


brackets_of = functools.cache(Brackets)
