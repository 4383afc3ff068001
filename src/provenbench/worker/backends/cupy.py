"""The `cupy` back end: CuPy's arrays on an NVIDIA card."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from ctypes import c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.model.workload import Skip
from provenbench.worker.backends import cuda, cuda_driver
from provenbench.worker.discovery import software
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.references import wide_type


def opened(job: PythonJob, tracker: Tracker) -> "Device":
    card = cuda_driver.card_of(job["device"])
    tracker.package("cupy")
    for use in filter(lambda use: use.startswith("package:cupy-"), software.packages()):
        tracker.package(use.removeprefix("package:"))  # a wheel is named after its CUDA
    if not importlib.util.find_spec("cupy"):
        raise Skip("CuPy is not installed in this environment")
    return Device(card)


class Device(cuda.OnCard):
    kind = "cupy"
    keeps_gaps = has_allocator = computes_references = True

    def __init__(self, card: int) -> None:
        import cupy

        self._cupy = cupy
        cupy.cuda.Device(card).use()
        super().__init__(card)
        self.stream = c_void_p(cupy.cuda.get_current_stream().ptr)

    def used_bytes(self) -> int | None:
        pool = self._cupy.get_default_memory_pool()
        return int(pool.used_bytes()) if self._cupy.cuda.get_allocator() == pool.malloc else None

    @contextlib.contextmanager
    def watching_peak(self) -> Iterator[Callable[[], int]]:
        pool, seen = self._cupy.get_default_memory_pool(), [self.used_bytes() or 0]

        def allocate(size: int) -> Any:
            pointer = pool.malloc(size)
            seen.append(pool.used_bytes())
            return pointer

        with self._cupy.cuda.using_allocator(allocate):
            yield lambda: max(seen)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def allocate(self, like: NDArray[Any]) -> Any:
        return self.view(self._cupy.ndarray(like.nbytes or 1, np.uint8), 0, Layout.from_array(like))

    def view(self, block: Any, start: int, layout: Layout) -> Any:
        if not layout.size:
            return self._cupy.ndarray(layout.shape, layout.dtype)
        return self._cupy.ndarray(layout.shape, layout.dtype, block.data + start, layout.strides)

    def write(self, array: Any, values: NDArray[Any]) -> None:
        self._cupy.copyto(array, self._cupy.asarray(values))

    def fill(self, array: Any, value: Any) -> None:
        if array.flags.c_contiguous:
            super().fill(array, value)
        else:
            array.fill(value)

    def copy(self, to: Any, array: Any) -> None:
        self._cupy.copyto(to, array)

    def read(self, array: Any, into: NDArray[Any]) -> None:
        into[...] = array.get()

    def holds(self, value: object) -> bool:
        return type(value) is self._cupy.ndarray and value.device.id == self._card  # type: ignore[attr-defined]

    def dense(self, array: Any) -> Any:
        return array if array.flags.c_contiguous or self.layout_of(array).is_dense else array.copy()

    @contextlib.contextmanager
    def allocating_through(self, allocate: Callable[[Layout], Any]) -> Iterator[None]:
        using, plain = self._cupy.cuda.using_allocator, self._cupy.cuda.get_allocator()

        def guarded(size: int) -> Any:
            with using(plain):
                array = allocate(Layout((size,), np.dtype(np.uint8), (1,))) if size else None
            return plain(size) if array is None else array.data

        with using(guarded):
            yield

    def widened(self, array: Any) -> Any:
        return array.astype(wide_type(array.dtype), order="C")
