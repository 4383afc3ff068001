"""The clock of every back end that works through CUDA. It covers all streams of the context."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_void_p

from provenbench.model.workload import Wrong
from provenbench.worker.backends import cuda_driver
from provenbench.worker.backends.cuda_driver import driver, driver_call, made
from provenbench.worker.timing.clocks import CallTimes, Clock

# PTX, so that the clock needs no compiler but the driver's.
_SPIN = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 cycles) {
  .reg .u64 end, now;
  .reg .pred early;
  ld.param.u64 end, [cycles];
  mov.u64 now, %clock64;
  add.u64 end, end, now;
again:
  mov.u64 now, %clock64;
  setp.lt.u64 early, now, end;
  @early bra again;
  ret;
}
"""
_UNTIMED, _SPEED_TRIAL_MS = 2, 0.05


@functools.cache
def _spinner(context: int | None) -> c_void_p:
    return made("cuModuleGetFunction", made("cuModuleLoadData", _SPIN), b"spin")


@functools.cache
def _events(context: int | None) -> list[c_void_p]:
    return [made("cuEventCreate", flags) for flags in (0, 0, _UNTIMED)]


class CudaClock(Clock):
    """Two events on the stream that calls mostly use. Work on another costs about 2 µs more."""

    def __init__(self, card: int, context: c_void_p, stream: c_void_p | None) -> None:
        super().__init__(driver()["cuCtxSynchronize"])
        self._context, self._stream = context, stream
        self._cycles_per_ms = cuda_driver.attribute(card, cuda_driver.CLOCK_KHZ)
        self.has_device_time = hasattr(driver(), "cuCtxRecordEvent")
        if not self.has_device_time:
            self.fault = "only drivers since 555 can bracket every stream"

    def time(self, call: Callable[[], object]) -> float:
        driver_call("cuCtxSetCurrent", self._context)
        wall_ms = super().time(call)
        if made("cuCtxGetCurrent").value != self._context.value:
            raise Wrong(
                "it left another device or context current, which the clock cannot wait for"
            )
        return wall_ms

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> CallTimes:
        if not self.has_device_time:
            return super().read(call)
        context, stream, now_ns = self._context, self._stream, self._now_ns
        (start, stop, done), launch_ms = _events(context.value), 0.0

        def bracketed() -> object:
            nonlocal launch_ms
            began = now_ns()
            self._spin(hold_ms)
            driver_call("cuEventRecord", start, stream)
            driver_call("cuCtxWaitEvent", context, start)
            result = call()
            driver_call("cuCtxRecordEvent", context, done)
            driver_call("cuStreamWaitEvent", stream, done, 0)
            driver_call("cuEventRecord", stop, stream)
            launch_ms = (now_ns() - began) / 1e6
            return result

        wall_ms, device_ms = self.time(bracketed), ctypes.c_float()
        driver_call("cuEventElapsedTime", byref(device_ms), start, stop)
        return CallTimes(wall_ms, device_ms.value, launch_ms, launch_ms < hold_ms)

    def speed(self) -> float | None:
        reading = self.read(lambda: self._spin(_SPEED_TRIAL_MS), 0.1)
        if not reading.held:
            reading = self.read(lambda: self._spin(_SPEED_TRIAL_MS), 1)
        return 1 / reading.device_ms if reading.device_ms else None

    def _spin(self, ms: float) -> None:
        """Keep the stream busy for at least `ms`, counted in cycles of the highest clock rate."""
        if ms:
            cycles = int(ms * self._cycles_per_ms).to_bytes(8, "little")
            cuda_driver.launch(_spinner(self._context.value), 1, 1, self._stream, cycles)
