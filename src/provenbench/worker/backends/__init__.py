"""A back end holds a workload's arrays on a device, and gives the clock that times it."""

import contextlib
import importlib
import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.errors import suggest
from provenbench.model.job import PythonJob
from provenbench.model.measurement import Description
from provenbench.model.workload import Skip, Wrong
from provenbench.worker.backends.kernels import Kernels, Sources
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import Layout, format_name, is_narrow
from provenbench.worker.timing.clocks import Clock

BACKENDS = ("numpy", "opencl", "vulkan", "cuda", "torch", "cupy", "jax")


class DeviceChanged(Exception):
    """This process sees another device than the probe did, so the key would be false."""


class Backend:
    """The base of each back end's `Device`, which is the `device` that a workload gets.

    Every library, program or file that a workload asks it for enters the key.
    """

    kind: str
    """One of `BACKENDS`."""
    on_host: bool
    """Whether the device is the CPU."""
    cache_bytes: int | None
    """The size of its last-level cache."""
    info: Mapping[str, Any]
    """The facts of an OpenCL, Vulkan or CUDA device."""
    keeps_gaps = False
    """Whether an operand can be a slice of a larger array."""
    has_narrow_floats = False
    """Whether its arrays can be BF16 or FP8."""
    confines_writes = False
    """Whether its API keeps every write within its buffer, so that none needs guard bands."""
    has_allocator = False
    """Whether `allocating_through` works."""
    computes_references = False
    """Whether a reference may be tried on its arrays, after `widened`."""
    does_arithmetic = False
    """Whether the gate derives trials and bounds from its arrays, and not from numpy's copies."""
    may_default_to_tf32 = False
    """Whether its library may compute some FP32 operations in TF32 without being asked."""
    wraps_arrays = False
    """Whether its arrays cannot be written, so that a buffer is only a holder of one."""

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
        self._sources = Sources(self._study, tracker)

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

    def used_bytes(self) -> int | None:
        """Return how much of a GPU's memory is allocated, where that can be told."""
        return None

    @contextlib.contextmanager
    def watching_peak(self) -> Iterator[Callable[[], int]]:
        """Give a function that tells the highest `used_bytes` seen within the block."""
        yield lambda: self.used_bytes() or 0

    # The gate's buffers

    def check_buffers(self, sizes_bytes: Sequence[int]) -> None:
        """Skip the case unless the device can hold buffers of these sizes together."""
        for need, limit, what in (
            (max(sizes_bytes), self.info["max_allocation_bytes"], "in one buffer"),
            (sum(sizes_bytes), self.info["memory_bytes"], "in all"),
        ):
            if need > limit:
                raise Skip(
                    f"too little device memory: it needs {need / 2**20:,.0f} MiB {what}, "
                    f"and the limit is {limit / 2**20:,.0f} MiB"
                )

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Raise Skip if the device cannot hold these arrays or compute in their types."""

    def check_layout(self, name: str, layout: Layout) -> None:
        """Raise Skip unless an operand can have the layout that the workload gave it."""
        if is_narrow(layout.dtype) and not self.has_narrow_floats:
            kind = format_name(layout.dtype)
            raise Skip(f"`{name}` is {kind}, which only the `torch` back end has")
        is_slice = self.keeps_gaps and not layout.may_overlap and not layout.backward_bytes
        if not layout.is_dense and not is_slice:
            raise Skip(
                f"`{name}` is a view with gaps, or reversed or repeated elements (strides "
                f"{layout.strides}), which this back end does not keep. In `inputs`, return "
                "the whole array and index it in `run`, or `np.ascontiguousarray` of the view"
            )

    def allocate(self, like: NDArray[Any]) -> Any:
        raise NotImplementedError

    def shift_bytes(self, block: Any, layout: Layout) -> int:
        """Return how far to move an array within a block, so that it has its layout's alignment."""
        return 0

    def view(self, block: Any, start: int, layout: Layout) -> Any:
        """Return an array whose first element lies at an offset in an array of bytes."""
        raise NotImplementedError

    def write(self, array: Any, values: NDArray[Any]) -> None:
        raise NotImplementedError

    def fill(self, array: Any, value: Any) -> None:
        raise NotImplementedError

    def copy(self, to: Any, array: Any) -> None:
        raise NotImplementedError

    def read(self, array: Any, into: NDArray[Any]) -> None:
        raise NotImplementedError

    def write_bytes(self, array: Any, start: int, data: NDArray[np.uint8]) -> None:
        raise NotImplementedError

    def read_bytes(self, array: Any, start: int, count: int) -> NDArray[np.uint8]:
        raise NotImplementedError

    def glimpse(self, array: Any) -> bytes:
        """Return a few of an array's bytes at once, if the host's threads could be writing it."""
        return b""

    def kernels(self, stem: Path) -> Kernels | None:
        """Build a file of the harness's own kernels, if this device can."""
        return None

    # Arrays that a workload made

    def argument(self, array: Any, *, requires_grad: bool = False) -> Any:
        """Return what a call gets for one of the gate's buffers."""
        return array

    def holds(self, value: object) -> bool:
        """Tell whether a value is one of this back end's arrays."""
        raise NotImplementedError

    def layout_of(self, array: Any) -> Layout:
        return Layout(array.shape, array.dtype, array.strides)

    def extent(self, array: Any) -> tuple[object, int, int]:
        """Return an array's address space, and where it starts and ends in that."""
        raise NotImplementedError

    def position_of(self, array: Any) -> object:
        """Return a value that is equal for two views that start at the same element."""
        return self.extent(array)

    def shares_storage(self, array: Any) -> bool:
        """Tell whether another array has this one's memory, without being its base."""
        return False

    def may_overwrite(self, array: Any, operands: Iterable[Any]) -> bool:
        """Tell whether an array can be written, and leaves the operands as they are."""
        space, start, end = self.extent(array)
        extents = map(self.extent, operands)
        return not any(space == at and start < high and low < end for at, low, high in extents)

    def dense(self, array: Any) -> Any:
        """Return the array, or a copy of it that has no gaps."""
        return array

    def takes(self, value: object) -> bool:
        """Tell whether a value is an array of its library that can be copied to the device."""
        return self.holds(value)

    def to_numpy(self, value: Any) -> NDArray[Any]:
        """Return a copy on the host of what a reference gave."""
        if isinstance(value, np.ndarray) or not self.holds(value):
            return np.array(value)
        self.read(value, host := self.layout_of(value).dense())
        return host

    def adopt(self, name: str, value: object) -> Any:
        """Return an output that `run` returned as one of this back end's arrays."""
        if self.holds(value):
            return value
        host = finished_on_host(name, value).copy("K")
        array = self.allocate(host)
        self.write(array, host)
        return array

    def allocating_through(
        self, allocate: Callable[[Layout], Any]
    ) -> contextlib.AbstractContextManager[None]:
        """Make the library's new arrays with `allocate`, until that returns None."""
        raise NotImplementedError

    def widened(self, array: Any) -> Any:
        """Return a copy on the device, with floating types widened to 64 bits."""
        raise NotImplementedError

    def computing_at(self, precision: str | None) -> contextlib.AbstractContextManager[object]:
        """Return the context for a reference: in FP64, in an emulated format, or in its types."""
        return contextlib.nullcontext()

    def widening_fp32(self) -> contextlib.AbstractContextManager[object] | None:
        """Return a context in which a request for FP32 gives FP64, if the library allows one."""
        return None

    def guarding_domains(self) -> contextlib.AbstractContextManager[object]:
        """Return a context that raises before an operation that a bad value could crash."""
        return contextlib.nullcontext()

    def call_on_cpu(
        self, reference: Callable[..., object], inputs: Mapping[str, Any], marked: Collection[str]
    ) -> object:
        """Call a reference that is written for this back end's library, on host arrays.

        The `marked` inputs require a gradient.
        """
        return reference(**inputs)


def open_backend(name: str, job: PythonJob, tracker: Tracker) -> Backend:
    if name not in BACKENDS:
        raise ValueError(f"no such back end `{name}`; {suggest(name, BACKENDS)}")
    if name == "opencl" and not (job["device"] and job["device"]["opencl_version"]):
        raise Skip("it needs an OpenCL device, and this target has none")
    module = importlib.import_module(".host" if name == "numpy" else f".{name}", __name__)
    backend: Backend = module.opened(job, tracker)
    backend.join(job, tracker)
    return backend


def finished_on_host(name: str, value: Any) -> NDArray[Any]:
    """Return a result as a numpy array, unless its work could have outlived the clock."""
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if kind == "torch.Tensor" and value.device.type == "cpu":
        return np.asarray(value.detach())
    if isinstance(value, np.ndarray | np.generic | numbers.Number):
        return np.asarray(value)
    raise Wrong(
        f"`{name}` is a {kind}, whose work this clock cannot wait for. The inputs decide the "
        "clock: return an array of their kind and device, or a numpy array"
    )
