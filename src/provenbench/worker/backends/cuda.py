"""The `cuda` back end, for NVIDIA's own libraries: the target's card, through the driver's API."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_void_p
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.model.workload import Skip, Unavailable
from provenbench.worker.backends import Backend, DeviceChanged, require_room
from provenbench.worker.discovery.tracking import Tracker

_OUT_OF_MEMORY, _L2_CACHE_SIZE, _CAPABILITY = 2, 38, (75, 76)


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Skip("NVIDIA's CUDA driver is not in this environment") from None
    if status := driver.cuInit(0):
        raise Unavailable(f"NVIDIA's CUDA driver does not start (status {status})")
    return driver


def driver_call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        error = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise error(f"{name} returned CUDA's status {status}")


def _card(pci: str) -> c_int:
    card = c_int()
    if _driver().cuDeviceGetByPCIBusId(byref(card), pci.encode()):
        raise DeviceChanged(f"CUDA sees no card at {pci}, where the probe found one")
    return card


def _attribute(pci: str, number: int) -> int:
    value = c_int()
    driver_call("cuDeviceGetAttribute", byref(value), number, _card(pci))
    return value.value


def second_level_bytes(pci: str | None) -> int | None:
    """Return the size of the L2 cache, if the card at this address is NVIDIA's."""
    with contextlib.suppress(Skip, DeviceChanged):
        return _attribute(pci or "", _L2_CACHE_SIZE) or None
    return None


@functools.cache
def _stream(pci: str) -> c_void_p:
    context, stream = c_void_p(), c_void_p()
    driver_call("cuDevicePrimaryCtxRetain", byref(context), _card(pci))
    driver_call("cuCtxSetCurrent", context)
    driver_call("cuStreamCreate", byref(stream), 0)
    return stream


class Array:
    def __init__(self, like: NDArray[Any]) -> None:
        self.shape, self.dtype, self.nbytes = like.shape, like.dtype, like.nbytes
        self.pointer = c_void_p()
        driver_call("cuMemAlloc_v2", byref(self.pointer), c_size_t(like.nbytes or 1))

    def __del__(self) -> None:
        _driver().cuMemFree_v2(self.pointer)


class Device(Backend):
    # Events around a call would count the library's own time on the host as the device's.
    has_clock, on_host = False, False

    def __init__(self, job: PythonJob, tracker: Tracker) -> None:
        super().__init__(job, tracker)
        device = job["device"]
        if (
            device is None
            or "NVIDIA" not in device["platform"] + device["name"]
            or not device["pci"]
        ):
            raise Skip("it needs an NVIDIA GPU, and this target has none")
        self.stream = _stream(device["pci"])
        self.cache_bytes = second_level_bytes(device["pci"])
        self.capability = "".join(str(_attribute(device["pci"], n)) for n in _CAPABILITY)
        total = c_size_t()
        driver_call("cuDeviceTotalMem_v2", byref(total), _card(device["pci"]))
        self.info = {"memory_bytes": total.value, "max_allocation_bytes": total.value, "fp64": True}

    def check_buffers(self, sizes_bytes: Sequence[int]) -> None:
        require_room(sizes_bytes, self.info["max_allocation_bytes"], self.info["memory_bytes"])

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        self.check_buffers([array.nbytes for array in arrays])

    def allocate(self, like: NDArray[Any], *, output: bool) -> Array:
        return Array(like)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        driver_call(
            "cuMemcpyHtoD_v2", array.pointer, c_void_p(values.ctypes.data), c_size_t(array.nbytes)
        )

    def fill(self, array: Array, value: Any) -> None:
        # A word of ones is NaN in every floating type, and any other poison repeats one byte.
        byte = 0xFF if np.isnan(value) else np.asarray(value).tobytes()[0]
        driver_call("cuMemsetD8_v2", array.pointer, byte, c_size_t(array.nbytes))

    def copy(self, to: Array, array: Array) -> None:
        driver_call("cuMemcpyDtoD_v2", to.pointer, array.pointer, c_size_t(array.nbytes))

    def read(self, array: Array, into: NDArray[Any]) -> None:
        driver_call(
            "cuMemcpyDtoH_v2", c_void_p(into.ctypes.data), array.pointer, c_size_t(array.nbytes)
        )

    def wait(self) -> None:
        driver_call("cuCtxSynchronize")

    def time(self, call: Callable[[], object]) -> float:
        finish = _driver().cuCtxSynchronize  # every stream, so no work can outlive the clock
        driver_call("cuCtxSynchronize")
        start = perf_counter_ns()
        call()
        failed = finish()
        wall_ms = (perf_counter_ns() - start) / 1e6
        if failed:
            raise RuntimeError(f"the GPU's work ended with CUDA's status {failed}")
        return wall_ms

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Time a long run between two events. The host's delay before a launch is counted too."""
        events, elapsed_ms = (c_void_p(), c_void_p()), ctypes.c_float()
        for event in events:
            driver_call("cuEventCreate", byref(event), 0)

        def bracketed() -> None:
            driver_call("cuEventRecord", events[0], self.stream)
            call()
            driver_call("cuEventRecord", events[1], self.stream)

        wall_ms = self.time(bracketed)
        driver_call("cuEventElapsedTime", byref(elapsed_ms), *events)
        return wall_ms, elapsed_ms.value
