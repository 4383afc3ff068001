"""What the gate does with a back end's arrays: its own buffers, and those that a workload made."""

import contextlib
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Skip, Wrong
from provenbench.worker.backends.kernels import Kernels
from provenbench.worker.gate import formats
from provenbench.worker.gate.layouts import Layout


class DeviceArrays:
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

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Raise Skip if the device cannot hold these arrays or compute in their types."""

    def check_layout(self, name: str, layout: Layout) -> None:
        """Raise Skip unless an operand can have the layout that the workload gave it."""
        if formats.is_narrow(layout.dtype) and not self.has_narrow_floats:
            kind = formats.name_of(layout.dtype)
            raise Skip(f"`{name}` is {kind}, which only the `torch` back end has")
        is_slice = self.keeps_gaps and not layout.may_overlap and not layout.backward_bytes
        if not layout.is_dense and not is_slice:
            raise Skip(
                f"`{name}` is a view with gaps, or reversed or repeated elements (strides "
                f"{layout.strides}), which this back end does not keep. In `inputs`, return "
                "the whole array and index it in `run`, or `np.ascontiguousarray` of the view"
            )

    def allocate(self, like: NDArray[Any], *, output: bool = False) -> Any:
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

    def call_on_cpu(self, reference: Callable[..., object], inputs: Mapping[str, Any]) -> object:
        """Call a reference that is written for this back end's library, on host arrays."""
        return reference(**inputs)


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
