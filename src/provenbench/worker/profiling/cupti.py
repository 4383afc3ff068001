"""Traces CUDA's kernels and copies with CUPTI's activity API.

CUPTI is called through ctypes, since environments have no binding for it. Its records have had the
same leading fields since CUDA 9, and only those are read.
"""

import contextlib
import ctypes
import functools
import os
import time
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32
from ctypes import c_uint64 as u64
from ctypes import c_void_p as pointer
from pathlib import Path

from provenbench.model.profile import Activity
from provenbench.model.workload import Unavailable
from provenbench.worker.backends.cuda_driver import driver_call
from provenbench.worker.discovery.software import cuda_library
from provenbench.worker.observation import libraries
from provenbench.worker.profiling.timelines import DeviceTracer
from provenbench.worker.timing.clocks import Clock

_MEMCPY, _MEMSET, _KERNEL, _PEER_MEMCPY = _KINDS = 1, 2, 10, 22
_DIRECTIONS = ("", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_FLUSH_FORCED, _BUFFER_BYTES = 1, 2**23
_NEW_BUFFER = ctypes.CFUNCTYPE(
    None, ctypes.POINTER(pointer), ctypes.POINTER(c_size_t), ctypes.POINTER(c_size_t)
)
_FULL_BUFFER = ctypes.CFUNCTYPE(None, pointer, c_uint32, pointer, c_size_t, c_size_t)
MISSING = (
    "CUPTI, NVIDIA's library for tracing kernels, was not found. Install it beside provenbench: "
    "`pip install nvidia-cuda-cupti`, or `nvidia-cuda-cupti-cu12` for a driver before 580"
)


class _Kernel(ctypes.Structure):
    _fields_ = (
        *(("kind", c_uint32), ("configuration", c_uint8 * 2), ("registers", c_uint16)),
        *(("caching", c_uint32 * 2), ("start", u64), ("end", u64), ("completed", u64)),
        *(("device", c_uint32), ("context", c_uint32), ("stream", c_uint32)),
        *(("grid", c_int32 * 3), ("block", c_int32 * 3), ("shared_bytes", c_int32 * 2)),
        *(("local_bytes", c_uint32 * 2), ("correlation", c_uint32), ("grid_id", c_int64)),
        ("name", c_char_p),
    )


class _Copy(ctypes.Structure):
    """A memcpy's record. A memset's has its value in the place of `direction`."""

    _fields_ = (
        *(("kind", c_uint32), ("direction", c_uint8), ("memories", c_uint8 * 3), ("bytes", u64)),
        *(("start", u64), ("end", u64)),
        *(("device", c_uint32), ("context", c_uint32), ("stream", c_uint32)),
    )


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
        for kind in _KINDS:
            self._call("cuptiActivityEnable", kind)

    def disable(self) -> None:
        driver_call("cuCtxSynchronize")
        for kind in _KINDS:
            self._call("cuptiActivityDisable", kind)
        self.flush(1)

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
                if c_uint32.from_address(record.value or 0).value in _KINDS:
                    activities.append(_activity_at(record.value or 0, ticks_per_ns))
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
        self._cupti = _opened(path.resolve())
        self._ticks_per_ns: float | None = None
        """None until CUPTI is enabled, which slows every launch a little."""

    def close(self) -> None:
        with contextlib.suppress(RuntimeError, Unavailable):  # a failed call has its own reason
            self._cupti.disable()

    def _begin(self) -> None:
        if self._ticks_per_ns is None:
            self._cupti.enable()
            self._ticks_per_ns = self._cupti.ticks_per_ns()
        driver_call("cuCtxSynchronize")
        self._cupti.flush(1)

    def _end(self) -> list[Activity]:
        return self._cupti.flush(self._ticks_per_ns or 1)


def _activity_at(address: int, ticks_per_ns: float) -> Activity:
    kind = c_uint32.from_address(address).value
    record = (_Kernel if kind == _KERNEL else _Copy).from_address(address)
    start_ns = record.start if ticks_per_ns == 1 else round(record.start / ticks_per_ns)
    activity = Activity(
        kind="kernel" if kind == _KERNEL else "copy",
        name="Memset",
        stream=record.stream,
        start_ns=start_ns,
        end_ns=start_ns + round((record.end - record.start) / ticks_per_ns),
    )
    if kind == _KERNEL:
        activity["name"], activity["registers"] = demangled(record.name), record.registers
        activity["grid"], activity["block"] = list(record.grid), list(record.block)
        activity["shared_bytes"] = sum(record.shared_bytes)  # static and dynamic
        return activity
    if kind != _MEMSET:
        activity["name"] = " ".join(["Memcpy", *_DIRECTIONS[record.direction :][:1]]).strip()
    activity["bytes"] = record.bytes
    return activity


@functools.cache
def demangled(symbol: bytes) -> str:
    """Return a C++ symbol as its source names it."""
    with contextlib.suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p
        if symbol.startswith(b"_Z"):  # or a kernel named `f` would read as the type `float`
            symbol = demangle(symbol, None, None, None) or symbol
    return symbol.decode(errors="replace")
