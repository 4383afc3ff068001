"""The `numpy` back end: arrays in this process's memory."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.timing.caches import host_cache_bytes

_SNAPSHOT = 64  # elements of each output


class Device(Backend):
    on_host = True

    def __init__(self, job: PythonJob, tracker: Tracker) -> None:
        super().__init__(job, tracker)
        tracker.library("blas")
        self.cache_bytes = host_cache_bytes()
        self._watched: dict[int, tuple[np.flatiter[Any], NDArray[np.intp]]] = {}
        self._snapshots: dict[int, NDArray[Any]] = {}

    def allocate(self, like: NDArray[Any], *, output: bool) -> NDArray[Any]:
        return np.empty_like(like)

    def operand(self, name: str, like: NDArray[Any], layout: Layout, *, output: bool) -> Any:
        array = layout.empty().view(type(like))
        if output:
            places = np.linspace(array.size - 1, 0, min(array.size, _SNAPSHOT)).astype(np.intp)
            self._watched[id(array)] = np.asarray(array).flat, places
        return array

    def write(self, array: NDArray[Any], values: NDArray[Any]) -> None:
        np.copyto(array, values)

    def fill(self, array: NDArray[Any], value: Any) -> None:
        array.fill(value)

    def copy(self, to: NDArray[Any], array: NDArray[Any]) -> None:
        np.copyto(to, array)

    def read(self, array: NDArray[Any], into: NDArray[Any]) -> None:
        np.copyto(into, array)
        snapshot = self._snapshots.pop(id(array), None)
        if snapshot is not None:
            flat, places = self._watched[id(array)]
            if snapshot.tobytes() != flat[places].tobytes():
                raise Wrong("an output was still being written when the clock stopped")

    def wait(self) -> None:
        """Do nothing: on the host, a call has ended when it returns."""

    def time(self, call: Callable[[], object]) -> float:
        start = perf_counter_ns()
        call()
        stop = perf_counter_ns()
        # A full copy could trail a thread that is still writing, and see only finished values.
        # These few elements are read within a microsecond or two, without releasing the GIL.
        self._snapshots = {key: flat[places] for key, (flat, places) in self._watched.items()}
        return (stop - start) / 1e6
