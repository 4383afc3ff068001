"""A back end holds a workload's arrays on a device, and gives the clock that times it."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from provenbench.model.errors import suggest
from provenbench.model.job import PythonJob
from provenbench.model.measurement import Description
from provenbench.model.workload import Skip
from provenbench.worker.backends.arrays import DeviceArrays
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.timing.clocks import Clock

BACKENDS = {
    "numpy": "host",
    "opencl": "opencl",
    "vulkan": "vulkan",
    "cuda": "cuda",
    "torch": "torch",
    "cupy": "cupy",
}


class DeviceChanged(Exception):
    """This process sees another device than the probe did, so the key would be false."""


class Backend(DeviceArrays):
    """The base of each back end's `Device`, which is the `device` that a workload gets.

    Every library, program or file that a workload asks it for enters the key.
    """

    on_host: bool
    """Whether the device is the CPU."""
    cache_bytes: int | None
    """The size of its last-level cache."""

    def __init__(self) -> None:
        self.seen: Description = {}
        """Further facts for the record, such as what a library was seen to launch."""
        self.scratch: Path | None = None
        """A folder that the job's processes share."""

    def join(self, job: PythonJob, tracker: Tracker) -> None:
        """Give the workload of a sweep its study, and the means to enter things in its key."""
        self.library = tracker.loaded
        self.own_library = tracker.library_from_config
        self.program = tracker.program
        self.name_device = tracker.name_device
        self.scratch = Path(job["file"]).parent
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

    def facts(self) -> Description:
        """Return what this back end adds to the record's description."""
        return self.seen.copy()

    def identity(self) -> tuple[str | None, str]:
        """Name the device and its driver, where no probe has. None is the CPU."""
        raise NotImplementedError

    def new_clock(self) -> Clock:
        return Clock()

    def wait(self) -> None:
        """Return once the device is idle."""

    @functools.cached_property
    def _workloads_clock(self) -> Clock:
        """A clock for a workload's own use. No result comes from it."""
        return self.new_clock()

    @property
    def has_clock(self) -> bool:
        return self._workloads_clock.has_device_time

    def time(self, call: Callable[[], object]) -> float:
        """Return a call's synchronised wall time in ms."""
        return self._workloads_clock.time(call)

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Return wall and device time in ms. `hold` stalls the device until all is enqueued."""
        return self._workloads_clock.read(call, 2 if hold else 0)[:2]

    def used_bytes(self) -> int | None:
        """Return how much of a GPU's memory is allocated, where that can be told."""
        return None

    @contextlib.contextmanager
    def watching_peak(self) -> Iterator[Callable[[], int]]:
        """Give a function that tells the highest `used_bytes` seen within the block."""
        yield lambda: self.used_bytes() or 0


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
    backend: Backend = module.opened(job, tracker)
    backend.join(job, tracker)
    return backend
