"""The `cuda` back end, and the context and clock that PyTorch and CuPy share with it."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.files.digests import digest
from provenbench.model.job import PythonJob
from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend, cuda_driver
from provenbench.worker.backends.cuda_driver import attribute, driver, driver_call, made
from provenbench.worker.backends.kernels import GROUP, Kernels, portable_source
from provenbench.worker.discovery import cards, software
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import Layout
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
    """Two events on the usual stream. They cover the other streams too, for about 2 µs more."""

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
            fault = "it left another device or context current"
            raise Wrong(f"{fault}, which the clock cannot wait for")
        return wall_ms

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> CallTimes:
        if not self.has_device_time:
            return super().read(call)
        context, stream, now_ns = self._context, self._stream, self._now_ns
        (start, stop, done), launch_ms = _events(context.value), 0.0

        def bracketed() -> object:
            nonlocal launch_ms
            began = now_ns()
            self.spin(hold_ms)
            driver_call("cuEventRecord", start, stream)
            driver_call("cuCtxWaitEvent", context, start)
            result = call()
            self._join(result, done)
            driver_call("cuEventRecord", stop, stream)
            launch_ms = (now_ns() - began) / 1e6
            return result

        wall_ms, device_ms = self.time(bracketed), ctypes.c_float()
        driver_call("cuEventElapsedTime", byref(device_ms), start, stop)
        return CallTimes(wall_ms, device_ms.value, launch_ms, launch_ms < hold_ms)

    def _join(self, result: object, event: c_void_p) -> None:
        """Make the clock's stream wait for a call's work, on whichever streams that is."""
        driver_call("cuCtxRecordEvent", self._context, event)
        driver_call("cuStreamWaitEvent", self._stream, event, 0)

    def speed(self) -> float | None:
        reading = self.read(lambda: self.spin(_SPEED_TRIAL_MS), 0.1)
        if not reading.held:
            reading = self.read(lambda: self.spin(_SPEED_TRIAL_MS), 1)
        return 1 / reading.device_ms if reading.device_ms else None

    def spin(self, ms: float) -> None:
        """Keep the stream busy for at least `ms`, counted in cycles of the highest clock rate."""
        if ms:
            cycles = int(ms * self._cycles_per_ms).to_bytes(8, "little")
            cuda_driver.launch(_spinner(self._context.value), 1, 1, self._stream, cycles)


def opened(job: PythonJob, tracker: Tracker) -> "Device":
    return Device(cuda_driver.card_of(job["device"]))


class OnCard(Backend):
    """A card's primary context, with its clock and the gate's kernels."""

    on_host = False
    stream: c_void_p | None = None

    def __init__(self, card: int) -> None:
        Backend.__init__(self)
        self._card, self._context = card, made("cuDevicePrimaryCtxRetain", card)
        driver_call("cuCtxSetCurrent", self._context)
        self.cache_bytes = attribute(card, cuda_driver.L2_CACHE_BYTES) or None
        self.capability = "".join(str(attribute(card, n)) for n in cuda_driver.CAPABILITY)
        total = c_size_t()
        driver_call("cuDeviceTotalMem_v2", byref(total), card)
        self.info = {"memory_bytes": total.value, "max_allocation_bytes": total.value, "fp64": True}

    def address(self, array: Any) -> int:
        raise NotImplementedError

    def identity(self) -> tuple[str | None, str]:
        name = cuda_driver.text_of("cuDeviceGetName", self._card)
        return name, cards.nvidia_driver_version() or "none"

    def new_clock(self) -> Clock:
        return CudaClock(self._card, self._context, self.stream)

    def wait(self) -> None:
        driver_call("cuCtxSynchronize")

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        self.check_buffers([Layout.from_array(array).on_device(array.nbytes) for array in arrays])

    def fill(self, array: Any, value: Any) -> None:
        """Fill an array that has no gaps. A library's own way would cool the host's caches more."""
        # A word of ones is NaN in every floating type, and any other poison repeats one byte.
        byte = 0xFF if value != value else np.asarray(value).tobytes()[0]
        start, count = c_void_p(self.address(array)), c_size_t(array.nbytes)
        driver_call("cuMemsetD8Async", start, byte, count, self.stream)

    def write_bytes(self, array: Any, start: int, data: NDArray[Any]) -> None:
        to = c_void_p(self.address(array) + start)
        driver_call("cuCtxSynchronize")
        driver_call("cuMemcpyHtoD_v2", to, c_void_p(data.ctypes.data), c_size_t(data.nbytes))
        driver_call("cuCtxSynchronize")

    def read_bytes(self, array: Any, start: int, count: int) -> NDArray[np.uint8]:
        self._read(array, start, data := np.empty(count, np.uint8))
        return data

    def _read(self, array: Any, start: int, into: NDArray[Any]) -> None:
        source = c_void_p(self.address(array) + start)
        driver_call("cuCtxSynchronize")
        driver_call("cuMemcpyDtoH_v2", c_void_p(into.ctypes.data), source, c_size_t(into.nbytes))

    def extent(self, array: Any) -> tuple[object, int, int]:
        layout = self.layout_of(array)
        lowest = self.address(array) - layout.backward_bytes
        return None, lowest, lowest + layout.on_device(layout.span_bytes)

    def kernels(self, stem: Path) -> Kernels | None:
        if not (module := _module(stem, self._card, self.capability, self.scratch)):
            return None
        kernel = functools.cache(lambda name: made("cuModuleGetFunction", module, name.encode()))

        def launch(name: str, groups: int, *arguments: Any) -> None:
            words = (
                a if isinstance(a, np.generic) else np.uint64(self.address(a)) for a in arguments
            )
            driver_call("cuCtxSynchronize")
            cuda_driver.launch(kernel(name), groups, GROUP, None, *(w.tobytes() for w in words))

        return Kernels(launch, has_fp64=True)


@functools.cache
def _module(stem: Path, card: int, capability: str, scratch: Path | None) -> c_void_p | None:
    """Build a file of kernels once for a job. Return None without an NVRTC that fits the card."""
    source = portable_source(stem, fp64=True)
    kept = scratch and scratch / f"{digest(source)}.cubin"
    if kept and kept.exists():
        return made("cuModuleLoadData", kept.read_bytes())
    if not (nvrtc := software.load_library("nvrtc")):
        return None
    try:
        binary = cuda_driver.compiled(nvrtc, source.encode(), stem.name, [f"-arch=sm_{capability}"])
        module = made("cuModuleLoadData", binary)
    except RuntimeError:
        return None
    if kept:
        kept.write_bytes(binary)
    return module


class Array:
    """Memory on the card: its own, or a part of a `block`."""

    def __init__(self, like: NDArray[Any], block: "Array | None" = None, start: int = 0) -> None:
        self.shape, self.dtype, self.nbytes = like.shape, like.dtype, like.nbytes
        self.strides, self._block = like.strides, block
        self.pointer: c_void_p = c_void_p(start + (block.pointer.value or 0) if block else None)
        if not block:
            driver_call("cuMemAlloc_v2", byref(self.pointer), c_size_t(like.nbytes or 1))

    def __del__(self) -> None:
        if not self._block:
            driver().cuMemFree_v2(self.pointer)


class Device(OnCard):
    kind = "cuda"

    def __init__(self, card: int) -> None:
        super().__init__(card)
        self.stream = made("cuStreamCreate", 0)
        self._pci = cuda_driver.text_of("cuDeviceGetPCIBusId", card)

    def used_bytes(self) -> int | None:
        return cards.used_bytes(self._pci)

    def address(self, array: Array) -> int:
        return array.pointer.value or 0

    def allocate(self, like: NDArray[Any]) -> Array:
        return Array(like)

    def view(self, block: Array, start: int, layout: Layout) -> Array:
        return Array(layout.dense(), block, start)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        self.write_bytes(array, 0, values)

    def copy(self, to: Array, array: Array) -> None:
        driver_call("cuMemcpyDtoD_v2", to.pointer, array.pointer, c_size_t(array.nbytes))

    def read(self, array: Array, into: NDArray[Any]) -> None:
        self._read(array, 0, into)

    def holds(self, value: object) -> bool:
        return isinstance(value, Array)
