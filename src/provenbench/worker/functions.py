"""Turns the arguments of `bench` into workloads, and finds the back end that its inputs need."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator

from provenbench.model.axes import BACKWARD, FORWARD, PASS_AXIS, Value
from provenbench.worker.backends import Backend, cupy, host, jax, torch
from provenbench.worker.gate.functions import Function
from provenbench.worker.gate.layouts import dtype_of
from provenbench.worker.gradients.backward import Backward, differentiation_of, requiring_gradients
from provenbench.worker.gradients.differentiation import GRADIENT

if TYPE_CHECKING:
    from provenbench.worker.pytorch.modules import ModuleReference

_LIBRARIES = {"torch": "Tensor", "jax": "Array", "cupy": "ndarray", "pyopencl.array": "Array"}


@dataclass(frozen=True)
class BenchTask:
    """What the functions that are compared all do, at one point and in one pass."""

    inputs: Callable[..., Any]
    """As the user gave it."""
    draw_at_point: Callable[[Generator], Any]
    reference: Callable[..., Any]
    axes: Mapping[str, Value]
    flops: float | None
    bytes: float | None
    terms: int
    tolerances: Mapping[str, float | Mapping[str, float]]
    """By the function's name, and then perhaps by the output's."""
    precisions: Mapping[str, str]
    varies_inputs: bool

    @functools.cached_property
    def module(self) -> "ModuleReference | None":
        """The reference, if that is a module of PyTorch."""
        if "torch" in sys.modules and isinstance(self.reference, sys.modules["torch"].nn.Module):
            from provenbench.worker.pytorch.modules import ModuleReference

            return ModuleReference(self.reference)
        return None

    def draw(self, rng: Generator) -> dict[str, object]:
        """Return new inputs: a dict's by their names, and any others as `inputs[0]` and so on."""
        drawn = self.draw_at_point(rng)
        if not isinstance(drawn, Mapping):
            values = drawn if isinstance(drawn, tuple | list) else [drawn]
            drawn = {f"inputs[{index}]": value for index, value in enumerate(values)}
        return dict(requiring_gradients(drawn) if PASS_AXIS in self.axes else drawn)


def workloads_of(
    functions: Mapping[str, Callable[..., Any]], task: BenchTask, backend: Backend
) -> list[Function]:
    """Return each function as a workload: its call, or the backward pass of that call."""
    forward = [TaskFunction(name, function, task) for name, function in functions.items()]
    if task.axes.get(PASS_AXIS) != BACKWARD:
        return [*forward]
    differentiation = differentiation_of(forward[0], backend)
    return [Backward(workload, differentiation) for workload in forward]


def _given_and_named(arguments: Mapping[str, Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
    return (tuple(arguments.values()), {}) if "inputs[0]" in arguments else ((), arguments)


def _by_name(result: Any) -> Mapping[str, Any]:
    if isinstance(result, Mapping):
        return result
    if isinstance(result, tuple | list):
        return {f"output[{index}]": value for index, value in enumerate(result)}
    return {"output": result}


class TaskFunction(Function):
    function: Callable[..., Any]

    def __init__(self, name: str, function: Callable[..., Any], task: BenchTask) -> None:
        self._name, self.function, self._task = name, function, task
        self._buffers = task.module and task.module.buffers_of(function)

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return self._task.draw(rng)

    def reference(self, /, **inputs: Any) -> Mapping[str, Any]:
        given, named = _given_and_named(inputs)
        if not self._task.module:
            return _by_name(self._task.reference(*given, **named))
        result, buffers = self._task.module(given, named)
        return {**_by_name(result), **buffers}

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], object]:
        given, named = _given_and_named(arguments)
        return functools.partial(self.function, *given, **named)

    def reset(self) -> None:
        if self._buffers:
            self._buffers.reset()

    def completed(self, result: object) -> object:
        buffers = self._buffers and self._buffers.after_call()
        return {**_by_name(result), **buffers} if buffers else result

    def reference_notes(self) -> list[str]:
        if not (constant := self._task.module and self._task.module.constant_weights):
            return []
        return [
            f"the reference's `{constant[0]}` is one value throughout, so a function that ignores "
            "it may pass; give it random values"
        ]

    def weight_types(self) -> list[np.dtype[Any]]:
        weights = self._task.module.module.parameters() if self._task.module else ()
        return [dtype_of(weight.dtype) for weight in weights]

    def flops(self) -> float | None:
        return self._task.flops

    def bytes(self) -> float | None:
        return self._task.bytes

    backward_flops, backward_bytes = flops, bytes  # a task has one pass

    def terms(self) -> int:
        return self._task.terms

    def tolerance(self) -> float | Mapping[str, float] | None:
        stated = self._task.tolerances.get(self._name)
        if isinstance(stated, Mapping) and self._task.axes.get(PASS_AXIS) == FORWARD:
            return {name: bound for name, bound in stated.items() if not name.startswith(GRADIENT)}
        return stated

    def allowed_precision(self) -> str | None:
        return self._task.precisions.get(self._name)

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
    elif library == "jax":
        if len(array.devices()) > 1:
            raise TypeError("the inputs must be on one device, and these are sharded")
        yield jax.device_at(array.device)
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
        raise TypeError(f"an input is a {kind}; use numpy, PyTorch, JAX, CuPy or pyopencl")
    return None
