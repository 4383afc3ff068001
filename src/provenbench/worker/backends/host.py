"""The `numpy` back end: arrays in this process's memory."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.worker.backends import Backend, finished_on_host
from provenbench.worker.backends.jax_results import JaxClock, in_fp64, is_jax_array
from provenbench.worker.discovery import software
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import LINE_BYTES, Layout, as_held, is_narrow
from provenbench.worker.gate.memory import host_cache_bytes
from provenbench.worker.timing.clocks import Clock

_GLIMPSED = 64  # elements


def opened(job: PythonJob, tracker: Tracker) -> "Device":
    tracker.library("blas")
    return Device()


def glimpse_of(array: NDArray[Any]) -> bytes:
    """Read a few elements within a microsecond or two, without releasing the GIL."""
    return array.flat[:: -(array.size // _GLIMPSED + 1)].tobytes()


class Device(Backend):
    kind = "numpy"
    on_host = True

    def __init__(self) -> None:
        super().__init__()
        self.cache_bytes = host_cache_bytes()
        self._waits_for_jax = False

    def new_clock(self) -> Clock:
        self._waits_for_jax = "jax" in sys.modules
        return JaxClock() if self._waits_for_jax else Clock()

    def computing_at(self, precision: str | None) -> contextlib.AbstractContextManager[object]:
        return in_fp64() if precision == "fp64" else contextlib.nullcontext()

    def identity(self) -> tuple[str | None, str]:
        return None, software.library_version("blas") or "none"

    def check_layout(self, name: str, layout: Layout) -> None:
        if is_narrow(layout.dtype):
            super().check_layout(name, layout)

    def allocate(self, like: NDArray[Any]) -> NDArray[Any]:
        return np.empty_like(like)

    def shift_bytes(self, block: NDArray[Any], layout: Layout) -> int:
        return (layout.offset_bytes - block.ctypes.data - layout.backward_bytes) % LINE_BYTES

    def view(self, block: NDArray[Any], start: int, layout: Layout) -> NDArray[Any]:
        array: NDArray[Any]
        array = np.ndarray(layout.shape, layout.dtype, block.data, start, layout.strides)
        return array.view(layout.kind)

    def write(self, array: NDArray[Any], values: NDArray[Any]) -> None:
        np.copyto(array, values)

    def fill(self, array: NDArray[Any], value: Any) -> None:
        array.fill(value)

    def copy(self, to: NDArray[Any], array: NDArray[Any]) -> None:
        np.copyto(to, array)

    def read(self, array: NDArray[Any], into: NDArray[Any]) -> None:
        np.copyto(into, array)

    def write_bytes(self, array: NDArray[Any], start: int, data: NDArray[np.uint8]) -> None:
        array[start : start + data.size] = data

    def read_bytes(self, array: NDArray[Any], start: int, count: int) -> NDArray[np.uint8]:
        return array[start : start + count]

    def glimpse(self, array: NDArray[Any]) -> bytes:
        return glimpse_of(np.asarray(array))

    def holds(self, value: object) -> bool:
        return isinstance(value, np.ndarray)

    def position_of(self, array: NDArray[Any]) -> object:
        return array.ctypes.data

    def may_overwrite(self, array: NDArray[Any], operands: Iterable[Any]) -> bool:
        return array.flags.writeable and not any(np.may_share_memory(array, o) for o in operands)

    def adopt(self, name: str, value: object) -> NDArray[Any]:
        array: Any = value
        if self._waits_for_jax and is_jax_array(array) and array.device.platform == "cpu":
            return as_held(np.asarray(array))
        return finished_on_host(name, value)
