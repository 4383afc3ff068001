"""Turns the arguments of `bench` into workloads, and finds the back end that its inputs need."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from provenbench.worker.backends import Backend, cupy, host, torch
from provenbench.worker.gate.fixture import Function

_LIBRARIES = {"torch": "Tensor", "cupy": "ndarray", "pyopencl.array": "Array"}


@dataclass(frozen=True)
class BenchTask:
    """What the functions that are compared all do."""

    inputs: Callable[[Generator], Any]
    reference: Callable[..., Any]
    flops: float | None
    bytes: float | None
    terms: int | None
    tolerance: float | None
    varies_inputs: bool

    def draw(self, rng: Generator) -> dict[str, object]:
        """Return new inputs: a dict's by their names, and any others as `inputs[0]` and so on."""
        drawn = self.inputs(rng)
        if isinstance(drawn, Mapping):
            return dict(drawn)
        values = drawn if isinstance(drawn, tuple | list) else [drawn]
        return {f"inputs[{index}]": value for index, value in enumerate(values)}


def _applied(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Callable[[], Any]:
    if "inputs[0]" in arguments:
        return functools.partial(function, *arguments.values())
    return functools.partial(function, **arguments)


class TaskFunction(Function):
    def __init__(self, function: Callable[..., Any], task: BenchTask) -> None:
        self._function, self._task = function, task

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return self._task.draw(rng)

    def reference(self, /, **inputs: Any) -> Mapping[str, Any]:
        answer = _applied(self._task.reference, inputs)()
        if isinstance(answer, Mapping):
            return answer
        if isinstance(answer, tuple | list):
            return {f"output[{index}]": value for index, value in enumerate(answer)}
        return {"output": answer}

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], object]:
        return _applied(self._function, arguments)

    def flops(self) -> float | None:
        return self._task.flops

    def bytes(self) -> float | None:
        return self._task.bytes

    def terms(self) -> int:
        return self._task.terms or 1

    def tolerance(self) -> float | None:
        return self._task.tolerance

    def varies_inputs(self) -> bool:
        return self._task.varies_inputs


@contextlib.contextmanager
def backend_for(inputs: Mapping[str, Any]) -> Iterator[Backend]:
    """Open the back end of the inputs' library and device. The current GPU is restored after."""
    for name, value in inputs.items():
        inner = value.values() if isinstance(value, Mapping) else value
        if isinstance(value, Mapping | Sequence) and any(map(_place, inner)):
            raise TypeError(f"`{name}` holds arrays; make each an input of its own")
    places = {place: value for value in inputs.values() if (place := _place(value))}
    if len(places) > 1:
        found = " and ".join(" on ".join(filter(None, place)) for place in places)
        raise TypeError(f"the inputs must be of one library and device, and these are {found}")
    library, _ = next(iter(places), ("numpy", ""))
    array: Any = next(iter(places.values()), None)
    if library == "torch":
        gpu = sys.modules["torch"].cuda.device(array.device) if array.is_cuda else None
        with gpu or contextlib.nullcontext():
            yield torch.device_at(array.device)
    elif library == "cupy":
        with array.device:
            yield cupy.Device(array.device.id)
    elif library == "pyopencl.array":
        from provenbench.worker.backends import opencl  # it imports pyopencl

        if array.queue is None:
            raise TypeError("the pyopencl inputs have no queue; use `array.with_queue`")
        yield opencl.device_of(array.queue)
    else:
        yield host.Device()


def _place(value: Any) -> tuple[str, str] | None:
    """Return an array's library and device, or None for a plain value."""
    if isinstance(value, np.ndarray):
        return "numpy", ""
    for library, kind in _LIBRARIES.items():
        if library in sys.modules and isinstance(value, getattr(sys.modules[library], kind)):
            is_opencl = library == "pyopencl.array"
            return library, str(value.context if is_opencl else value.device)
    if hasattr(value, "__dlpack__") and not isinstance(value, np.generic):
        kind = f"{type(value).__module__}.{type(value).__qualname__}"
        raise TypeError(f"an input is a {kind}; use numpy, PyTorch, CuPy or pyopencl")
    return None
