"""Traces the kernels and copies of this process's calls with CUPTI's activity API.

CUPTI is called through ctypes, since environments have no binding for it.
"""

import contextlib
import ctypes
import functools
import os
import time
from ctypes import byref, c_char_p, c_size_t, c_uint32
from ctypes import c_uint64 as u64
from ctypes import c_void_p as pointer
from pathlib import Path

from provenbench.model.profile import Activity
from provenbench.model.workload import Unavailable
from provenbench.worker.backends.cuda import CudaClock
from provenbench.worker.backends.cuda_driver import driver_call
from provenbench.worker.discovery.software import cuda_library
from provenbench.worker.observation import libraries
from provenbench.worker.profiling.cupti_records import KINDS, MISSING, activity_at
from provenbench.worker.profiling.timelines import DeviceTracer
from provenbench.worker.timing.clocks import Clock

_FLUSH_FORCED, _BUFFER_BYTES = 1, 2**23
_NEW_BUFFER = ctypes.CFUNCTYPE(
    None, ctypes.POINTER(pointer), ctypes.POINTER(c_size_t), ctypes.POINTER(c_size_t)
)
_FULL_BUFFER = ctypes.CFUNCTYPE(None, pointer, c_uint32, pointer, c_size_t, c_size_t)


class _Cupti:
    """The library, and the buffers that it fills. A process has only one."""

    def __init__(self, path: Path) -> None:
        self._library, self._path = ctypes.CDLL(str(path)), path
        self._buffers: dict[int, ctypes.Array[u64]] = {}
        self._free: list[int] = []
        self._full: list[tuple[int, int]] = []
        self._callbacks = _NEW_BUFFER(self._lend), _FULL_BUFFER(self._take_back)

    def enable(self) -> None:
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        for kind in KINDS:
            self._call("cuptiActivityEnable", kind)

    def disable(self) -> None:
        driver_call("cuCtxSynchronize")
        for kind in KINDS:
            self._call("cuptiActivityDisable", kind)
        self.flush(1)
        # CUPTI slows every launch until it is detached. Another user, such as PyTorch's profiler,
        # holds the only subscription, and would not survive that.
        if not self._library.cuptiSubscribe(byref(pointer()), self._callbacks[0], None):
            self._call("cuptiFinalize")

    def ticks_per_ns(self) -> float:
        """Measure CUPTI's clock, which counts CPU cycles once PyTorch's profiler has been used."""

        def reading() -> tuple[int, int, int]:
            ticks, before = u64(), time.perf_counter_ns()
            self._call("cuptiGetTimestamp", byref(ticks))
            return time.perf_counter_ns() - before, before, ticks.value

        _, first_ns, first = min(reading() for _ in range(9))
        time.sleep(0.005)
        _, last_ns, last = min(reading() for _ in range(9))
        ratio = (last - first) / (last_ns - first_ns)
        return 1 if abs(ratio - 1) < 0.01 else ratio

    def flush(self, ticks_per_ns: float) -> list[Activity]:
        """Return the activities since the last flush."""
        self._call("cuptiActivityFlushAll", _FLUSH_FORCED)
        activities, next_record = [], self._library.cuptiActivityGetNextRecord
        while self._full:
            (address, size), record = self._full.pop(), pointer()
            while not next_record(pointer(address), c_size_t(size), byref(record)):
                if c_uint32.from_address(record.value or 0).value in KINDS:
                    activities.append(activity_at(record.value or 0, ticks_per_ns))
            self._free.append(address)
        dropped = c_size_t()
        self._call("cuptiActivityGetNumDroppedRecords", None, 0, byref(dropped))
        if dropped.value:
            raise Unavailable(f"CUPTI dropped {dropped.value:,} records")
        return activities

    def _lend(
        self, address: "ctypes._Pointer[pointer]", *sizes: "ctypes._Pointer[c_size_t]"
    ) -> None:
        if not self._free:
            buffer = (u64 * (_BUFFER_BYTES // 8))()
            self._buffers[ctypes.addressof(buffer)] = buffer
            self._free.append(ctypes.addressof(buffer))
        address[0], sizes[0][0], sizes[1][0] = self._free.pop(), _BUFFER_BYTES, 0

    def _take_back(self, _context: int, _stream: int, address: int, _size: int, used: int) -> None:
        if address in self._buffers:
            self._full.append((address, used))

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            text = c_char_p()
            self._library.cuptiGetResultString(status, byref(text))
            raise Unavailable(
                f"{name} of {self._path.name} returned {os.fsdecode(text.value or b'an error')}. "
                "CUPTI must be no newer than the driver's CUDA, and no other profiler may run"
            )


_opened = functools.cache(_Cupti)


class CuptiTracer(DeviceTracer):
    def __init__(self, clock: Clock, seconds: float, tools: Path) -> None:
        """Use the CUPTI that is loaded, or else the environment's, or else the host's."""
        super().__init__(clock, seconds)
        loaded = (Path(name) for name in libraries.mapped() if "/libcupti." in name)
        path = next(loaded, None) or cuda_library("cupti") or next(tools.glob("libcupti.*"), None)
        if not path:
            raise Unavailable(MISSING)
        if not isinstance(clock, CudaClock):
            raise Unavailable(
                "CUPTI traces only NVIDIA's cards; `--profiler py-spy` shows the host"
            )
        self._cupti, self._spin = _opened(path.resolve()), clock.spin
        self._ticks_per_ns: float | None = None
        """None until CUPTI is enabled, which slows every launch a little."""

    def close(self) -> None:
        with contextlib.suppress(RuntimeError, Unavailable):  # a failed call has its own reason
            if self._ticks_per_ns:
                self._cupti.disable()

    def _begin(self) -> None:
        if self._ticks_per_ns is None:
            self._cupti.enable()
            self._ticks_per_ns = self._cupti.ticks_per_ns()
        driver_call("cuCtxSynchronize")
        self._cupti.flush(1)
        # CUPTI takes a new buffer at the next launch, which must not be a gap within the call.
        self._spin(1e-6)

    def _end(self) -> list[Activity]:
        activities = self._cupti.flush(self._ticks_per_ns or 1)
        return sorted(activities, key=lambda activity: activity["start_ns"])[1:]
