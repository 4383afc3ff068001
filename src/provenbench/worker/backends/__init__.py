"""A back end holds a workload's arrays on a device, and times one call of it."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from provenbench.model.errors import suggest
from provenbench.model.job import PythonJob
from provenbench.model.measurement import Description
from provenbench.model.workload import Skip
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import Layout

BACKENDS = {
    "numpy": "host",
    "opencl": "opencl",
    "vulkan": "vulkan",
    "cuda": "cuda",
    "torch": "torch",
}


class DeviceChanged(Exception):
    """This process sees another device than the probe did, so the key would be false."""


class Backend:
    """The base of each back end's `Device`, which is the `device` that a workload gets.

    Every library, program or file that a workload asks it for enters the key.
    """

    on_host: bool
    """Whether the device is the CPU."""
    cache_bytes: int | None
    """The size of its last-level cache."""
    has_clock = False
    """Whether the device's own clock can time a single call."""
    clock_fault: str | None = None
    """Why that clock cannot be true."""

    def __init__(self, job: PythonJob, tracker: Tracker) -> None:
        self.library = tracker.loaded
        self.own_library = tracker.own
        self.program = tracker.program
        self.name_device = tracker.name_device
        self.seen: Description = {}
        """Further facts for the record, such as what a library was seen to launch."""
        self.scratch = Path(job["file"]).parent
        """A folder that the job's processes share."""
        self._study, self._tracker, self._datasets = Path(job["study"]), tracker, job["datasets"]

    def file(self, name: str) -> Path:
        """Return the path of a file of the study that another program will read."""
        self._tracker.file(self._study / name)
        return self._study / name

    def dataset(self, name: str) -> Path:
        """Return the folder of a data set that the config gives this workload."""
        if name not in self._datasets:
            raise ValueError(f"add `{name}` to this workload's `data` in the config")
        return Path(self._datasets[name])

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Raise Skip if the device cannot hold these arrays or compute in their types."""

    def allocate(self, like: NDArray[Any], *, output: bool) -> Any:
        raise NotImplementedError

    def operand(self, name: str, like: NDArray[Any], layout: Layout, *, output: bool) -> Any:
        """Allocate an argument of `run` in the layout that the workload gave it, or raise Skip."""
        if not layout.is_dense:
            raise Skip(
                f"`{name}` is a view with gaps, or reversed or repeated elements (strides "
                f"{layout.strides}), which only the `numpy` back end keeps. In `inputs`, return "
                "the whole array and index it in `run`, or `np.ascontiguousarray` of the view"
            )
        return self.allocate(like, output=output)

    def write(self, array: Any, values: NDArray[Any]) -> None:
        raise NotImplementedError

    def fill(self, array: Any, value: Any) -> None:
        raise NotImplementedError

    def copy(self, to: Any, array: Any) -> None:
        raise NotImplementedError

    def read(self, array: Any, into: NDArray[Any]) -> None:
        raise NotImplementedError

    def time(self, call: Callable[[], object]) -> float:
        """Return a call's synchronised wall time in ms. Raise Wrong if work outlives the clock."""
        raise NotImplementedError

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Return wall and device time in ms. `hold` stalls the device until all is enqueued."""
        raise TypeError("this back end has no device clock")

    def facts(self) -> Description:
        """Return what this back end adds to the record's description."""
        return self.seen.copy()

    def close(self) -> None:
        """Raise Wrong for a fault that shows only over many calls."""


def require_room(sizes_bytes: Sequence[int], largest_bytes: int, total_bytes: int) -> None:
    """Skip the case unless a device with these limits can hold the buffers together."""
    for need, limit, what in (
        (max(sizes_bytes), largest_bytes, "in one buffer"),
        (sum(sizes_bytes), total_bytes, "in all"),
    ):
        if need > limit:
            raise Skip(
                f"too little device memory: it needs {need / 2**20:,.0f} MiB {what}, "
                f"and the limit is {limit / 2**20:,.0f} MiB"
            )


def open_backend(name: str, job: PythonJob, tracker: Tracker) -> Backend:
    if name not in BACKENDS:
        raise ValueError(f"no such back end `{name}`; {suggest(name, BACKENDS)}")
    if name == "opencl" and (job["device"] is None or job["device"]["platform"] == "Vulkan"):
        raise Skip("it needs an OpenCL device, and this target names none")
    module = importlib.import_module(f"{__name__}.{BACKENDS[name]}")
    backend: Backend = module.Device(job, tracker)
    return backend
