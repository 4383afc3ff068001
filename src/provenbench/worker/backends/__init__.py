"""A back end holds a workload's arrays on a device, and times one call of it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from provenbench.model.errors import suggest
from provenbench.model.workload import Skip
from provenbench.worker.discovery.tracking import Tracker

BACKENDS = {
    "numpy": "host",
    "opencl": "opencl",
    "vulkan": "vulkan",
    "cuda": "cuda",
    "torch": "torch",
}


class DeviceChanged(Exception):
    """This process sees another device than the probe did, so the key would be false."""


class Backend(Protocol):
    has_clock: bool
    """Whether the device has a clock of its own."""
    on_host: bool
    """Whether the device is the CPU."""
    cache_bytes: int | None
    """Of its last level."""
    last_case: bool
    """Whether this case leaves state behind, so that the next needs a new process."""

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Raises Skip where the device cannot hold these arrays or compute in their types."""

    def allocate(self, like: NDArray[Any], *, output: bool) -> Any: ...

    def write(self, array: Any, values: NDArray[Any]) -> None: ...

    def fill(self, array: Any, value: Any) -> None: ...

    def copy(self, to: Any, array: Any) -> None: ...

    def read(self, array: Any, into: NDArray[Any]) -> None: ...

    def time(self, call: Callable[[], object]) -> float:
        """Synchronised wall time in ms. Raises Wrong where work outlives the clock."""

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Wall and device time in ms. `hold` keeps the device waiting until all is enqueued."""

    def facts(self) -> dict[str, Any]:
        """For the record."""

    def close(self) -> None:
        """Raises Wrong for what only shows over many calls."""


class Reach:
    """What a workload may ask of any back end's `device`. Each answer enters its key."""

    def __init__(self, job: Mapping[str, Any], tracker: Tracker) -> None:
        self.library = tracker.loaded
        self.own_library = tracker.own
        self.program = tracker.program
        self.name_device = tracker.name_device
        self.seen: dict[str, Any] = {}
        """Further facts for the record, such as what a library was seen to launch."""
        self.scratch = Path(job["file"]).parent
        """A folder that the job's processes share."""
        self._study, self._tracker = Path(job["study"]), tracker
        self._datasets: dict[str, str] = job["datasets"]

    def file(self, name: str) -> Path:
        """The path of a file of the study that another program will read."""
        self._tracker.file(self._study / name)
        return self._study / name

    def dataset(self, name: str) -> Path:
        """The folder of a data set that the config gives this workload."""
        if name not in self._datasets:
            raise ValueError(f"add `{name}` to this workload's `data` in the config")
        return Path(self._datasets[name])


def require_room(info: Mapping[str, Any], sizes_bytes: Sequence[int]) -> None:
    """Skips the case unless the device can hold buffers of these sizes together."""
    for need, limit, what in (
        (max(sizes_bytes), info["max_allocation_bytes"], "in one buffer"),
        (sum(sizes_bytes), info["memory_bytes"], "in all"),
    ):
        if need > limit:
            raise Skip(
                f"too little device memory: it needs {need / 2**20:,.0f} MiB {what}, "
                f"and the limit is {limit / 2**20:,.0f} MiB"
            )


def open_backend(name: str, job: Mapping[str, Any], tracker: Tracker) -> Backend:
    if name not in BACKENDS:
        raise ValueError(f"no such back end `{name}`; {suggest(name, BACKENDS)}")
    if name == "opencl" and (job["device"] is None or job["device"]["platform"] == "Vulkan"):
        raise Skip("it needs an OpenCL device, and this target names none")
    module = importlib.import_module(f"{__name__}.{BACKENDS[name]}")
    return module.Device(job, tracker)  # type: ignore[no-any-return]
