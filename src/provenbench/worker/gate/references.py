"""The arrays that the gate owns, and the reference's answers: on the CPU or on the device."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate import arrays
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.settings import single_threaded_blas

Sample = dict[str, tuple[Any, NDArray[Any]]]
"""For each output, an index into it, and the CPU's answer there."""
LARGE_BYTES = 2**24
AS_SET = "as set"
"""In place of a precision: the inputs' types, under whatever settings the library has."""


class Values:
    """A dense array. `host` and `device` each make a copy on first use, if they need one."""

    def __init__(self, backend: Backend, array: Any) -> None:
        """Take over an array that nothing else will change."""
        self._backend = backend
        if isinstance(array, np.ndarray):
            self.host, self.layout = array, Layout.from_array(array)
        else:
            self.device, self.layout = array, backend.layout_of(array)

    @classmethod
    def copy_of(cls, backend: Backend, array: Any, *, on_device: bool) -> "Values":
        """Copy a host array, or one of the back end's, which stays there if `on_device`."""
        if isinstance(array, np.ndarray):
            return cls(backend, array.copy("K"))
        like = backend.layout_of(array).dense()
        if not on_device:
            backend.read(array, like)
            return cls(backend, like)
        values = cls(backend, backend.allocate(like))
        backend.copy(values.device, array)
        return values

    @functools.cached_property
    def host(self) -> NDArray[Any]:
        array = self.layout.dense()
        self._backend.read(self.device, array)
        return array

    @functools.cached_property
    def device(self) -> Any:
        array = self._backend.allocate(self.host)
        self._backend.write(array, self.host)
        return array

    @property
    def workable(self) -> Any:
        """The copy that the gate computes with: PyTorch's on a GPU, and otherwise numpy's."""
        return self.device if self._backend.does_arithmetic else self.host

    @property
    def is_on_device(self) -> bool:
        return "device" in vars(self)

    def store_in(self, buffer: Any) -> None:
        if self.is_on_device:
            self._backend.copy(buffer, self.device)
        else:
            self._backend.write(buffer, self.host)


@dataclass(frozen=True)
class ReferenceInputs:
    """What a reference is called with."""

    backend: Backend
    values: Mapping[str, Values | object]
    is_native: bool
    """Whether the workload gave the back end's arrays, and not numpy's."""
    requiring_grad: Collection[str] = ()

    @property
    def arrays(self) -> dict[str, Values]:
        return {name: v for name, v in self.values.items() if isinstance(v, Values)}

    def replacing(self, arrays: Mapping[str, Any]) -> "ReferenceInputs":
        taken = {name: Values(self.backend, array) for name, array in arrays.items()}
        return replace(self, values={**self.values, **taken})

    def changed(
        self, change: Callable[[Any], Any], names: Collection[str] = ()
    ) -> "ReferenceInputs":
        """Apply a function to the floating arrays, or only to those with some names."""
        chosen = ((name, v) for name, v in self.arrays.items() if name in (names or self.values))
        floating = ((name, v) for name, v in chosen if v.layout.dtype.kind == "f" and v.layout.size)
        return self.replacing({name: arrays.changed(v.workable, change) for name, v in floating})


class DeviceTrials(Protocol):
    """A shipped workload's inputs and reference, made on the device."""

    def inputs(self, rng: Generator) -> Mapping[str, Any]: ...

    def trials(self, rng: Generator) -> list[Mapping[str, Any]]: ...

    def reference(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the outputs in FP64, for inputs on the device."""

    def sample(self, inputs: Mapping[str, Any]) -> Sample:
        """Compute a part of each output on the CPU."""


class WithDeviceTrials(Workload):
    def device_trials(self) -> DeviceTrials | None:
        """Return the means to make this case's trials on its device, if it has them."""
        raise NotImplementedError


class Reference:
    """A workload's reference. It gets arrays of the library that `inputs` gave them in."""

    def __init__(
        self, workload: Workload, backend: Backend, *, on_device: bool, is_wary: bool = False
    ) -> None:
        """`is_wary` is for inputs that may lie outside the reference's domain."""
        self._workload, self.backend, self._on_device = workload, backend, on_device
        self._is_wary = is_wary
        self._guard = backend.guarding_domains if is_wary else contextlib.nullcontext
        self.device_trials = None
        if on_device and isinstance(workload, WithDeviceTrials):
            self.device_trials = workload.device_trials()
        self.runs_on_device = bool(self.device_trials)
        """Whether the device computed the latest answers."""
        self.cpu_failure: str | None = None
        """Why the reference failed on the CPU, so that nothing checks the device's answer."""

    def answers(self, given: ReferenceInputs) -> dict[str, Values]:
        """Return the right outputs, from inputs that are widened to 64 bits."""
        if self.device_trials:
            answer = self.device_trials.reference({n: v.device for n, v in given.arrays.items()})
            return {name: Values(self.backend, array) for name, array in answer.items()}
        if given.is_native and self._on_device and self.backend.computes_references:
            # A reference that is written for the host fails here, and any other fails there too.
            with contextlib.suppress(Exception), self._guard():
                answers = self._on_backend(given, "fp64")
                self.runs_on_device = True
                return answers
            self._on_device = self.runs_on_device = False
        return self._on_cpu(given, "fp64")

    def answers_throughout(self, given: ReferenceInputs) -> dict[str, Values] | None:
        """Return the outputs with the reference's own FP32 steps in FP64 too, if that can be done.

        Their rounding is then a part of the reference's error, and not of the right answer.
        """
        if given.is_native and (widening := self.backend.widening_fp32()):
            with contextlib.suppress(Exception), widening:
                on_device = self._on_device and self.runs_on_device
                return (self._on_backend if on_device else self._on_cpu)(given, "fp64")
        return None

    def rerun(
        self, given: ReferenceInputs, precision: str | None, *, is_changed: bool
    ) -> dict[str, Values]:
        """Return the outputs from inputs of their own types. `precision` is one to emulate.

        `is_changed` says that the inputs are not those of a trial, and so may be out of range.
        """
        backend = self.backend
        may_use_device = self._on_device or self._is_wary or backend.on_host
        guard = (
            backend.guarding_domains
            if is_changed and not backend.on_host
            else contextlib.nullcontext
        )
        with warnings.catch_warnings(action="ignore"):
            if given.is_native and may_use_device and backend.computes_references:
                with contextlib.suppress(Exception), guard():
                    return self._on_backend(given, precision)
            return self._on_cpu(given, precision)

    def sample(self, given: ReferenceInputs) -> Sample:
        """Return the CPU's answer to all or part of each output."""
        if self.device_trials:
            with single_threaded_blas():
                return self.device_trials.sample({n: v.device for n, v in given.arrays.items()})
        try:
            return {name: (..., v.host) for name, v in self._on_cpu(given, "fp64").items()}
        except Exception as error:
            self.cpu_failure = f"{type(error).__name__}: {error}"
            return {}

    def _on_backend(self, given: ReferenceInputs, precision: str | None) -> dict[str, Values]:
        backend, inputs = self.backend, dict(given.values)
        for name, values in given.arrays.items():
            if precision == "fp64":
                copy = backend.widened(values.device)
            else:
                copy = Values.copy_of(backend, values.device, on_device=True).device
            inputs[name] = backend.argument(copy, requires_grad=name in given.requiring_grad)
        with backend.computing_at(precision):
            answer = self._workload.reference(**inputs)
        return self._kept(answer, on_device=self._on_device)

    def _on_cpu(self, given: ReferenceInputs, precision: str | None) -> dict[str, Values]:
        backend, reference = self.backend, self._workload.reference
        inputs = {**given.values, **{name: v.host for name, v in given.arrays.items()}}
        if precision == "fp64":
            inputs = {name: widened(value) for name, value in inputs.items()}
        else:
            inputs |= {name: v.host.copy("K") for name, v in given.arrays.items()}
        threads = contextlib.nullcontext() if is_large(given.values) else single_threaded_blas()
        with threads, backend.computing_at(precision):
            if given.is_native:
                answer = backend.call_on_cpu(reference, inputs, given.requiring_grad)
            else:
                answer = reference(**inputs)
        return self._kept(answer, on_device=False)

    def _kept(self, answer: Any, *, on_device: bool) -> dict[str, Values]:
        if not isinstance(answer, Mapping) or not answer:
            raise TypeError("`reference` must return a dict of outputs, by name")
        backend, kept = self.backend, {}
        for name, value in answer.items():
            stays = on_device and backend.holds(value)
            array = backend.widened(value) if stays else backend.to_numpy(value)
            kept[name] = Values(backend, array)
            if not kept[name].layout.size or kept[name].layout.dtype.kind not in "biufc":
                raise TypeError(f"the reference's `{name}` holds no numbers to check")
        return kept


def is_shipped(reference: Callable[..., object]) -> bool:
    return str(getattr(reference, "__module__", "")).startswith("provenbench.workloads.")


def is_large(inputs: Mapping[str, Any]) -> bool:
    return sum(v.layout.nbytes for v in inputs.values() if isinstance(v, Values)) > LARGE_BYTES


def wide_type(dtype: np.dtype[Any]) -> Any:
    return {"f": np.float64, "c": np.complex128}.get(dtype.kind, dtype)


def widened(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray | np.generic)
    return value.astype(wide_type(value.dtype)) if is_array else value
