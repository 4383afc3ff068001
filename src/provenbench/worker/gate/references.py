"""The arrays that the gate owns, and the reference's answers: on the CPU or on the device."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.settings import single_threaded_blas

Sample = dict[str, tuple[Any, NDArray[Any]]]
"""For each output, an index into it, and the CPU's answer there."""
LARGE_BYTES = 2**24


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
    def is_on_device(self) -> bool:
        return "device" in vars(self)

    def store_in(self, buffer: Any) -> None:
        if self.is_on_device:
            self._backend.copy(buffer, self.device)
        else:
            self._backend.write(buffer, self.host)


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

    def __init__(self, workload: Workload, backend: Backend, *, on_device: bool) -> None:
        self._workload, self._backend, self._on_device = workload, backend, on_device
        self.device_trials = None
        if on_device and isinstance(workload, WithDeviceTrials):
            self.device_trials = workload.device_trials()
        self.runs_on_device = bool(self.device_trials)
        """Whether the device computed the latest answers."""
        self.cpu_failure: str | None = None
        """Why the reference failed on the CPU, so that nothing checks the device's answer."""

    def answers(self, inputs: Mapping[str, Any], *, native: bool) -> dict[str, Values]:
        """Return the right outputs. `native` says that `inputs` gave the back end's own arrays."""
        backend = self._backend
        if self.device_trials:
            answer = self.device_trials.reference({n: v.device for n, v in inputs.items()})
            return {name: Values(backend, array) for name, array in answer.items()}
        if native and self._on_device and backend.computes_references:
            # A reference that is written for the host fails here, and any other fails there too.
            with contextlib.suppress(Exception):
                wide = {
                    name: backend.widened(value.device) if isinstance(value, Values) else value
                    for name, value in inputs.items()
                }
                answers = self._kept(self._workload.reference(**wide), on_device=True)
                self.runs_on_device = True
                return answers
            self._on_device = self.runs_on_device = False
        return self._on_cpu(inputs, native=native)

    def sample(self, inputs: Mapping[str, Any], *, native: bool) -> Sample:
        """Return the CPU's answer to all or part of each output."""
        if self.device_trials:
            with single_threaded_blas():
                return self.device_trials.sample({name: v.device for name, v in inputs.items()})
        try:
            return {n: (..., v.host) for n, v in self._on_cpu(inputs, native=native).items()}
        except Exception as error:
            self.cpu_failure = f"{type(error).__name__}: {error}"
            return {}

    def _on_cpu(self, inputs: Mapping[str, Any], *, native: bool) -> dict[str, Values]:
        wide = {n: widened(v.host if isinstance(v, Values) else v) for n, v in inputs.items()}
        with contextlib.nullcontext() if is_large(inputs) else single_threaded_blas():
            if native:
                answer = self._backend.call_on_cpu(self._workload.reference, wide)
            else:
                answer = self._workload.reference(**wide)
        return self._kept(answer, on_device=False)

    def _kept(self, answer: Any, *, on_device: bool) -> dict[str, Values]:
        if not isinstance(answer, Mapping) or not answer:
            raise TypeError("`reference` must return a dict of outputs, by name")
        backend, kept = self._backend, {}
        for name, value in answer.items():
            stays = on_device and backend.holds(value)
            array = backend.widened(value) if stays else backend.to_numpy(value)
            kept[name] = Values(backend, array)
            if not kept[name].layout.size or kept[name].layout.dtype.kind not in "biufc":
                raise TypeError(f"the reference's `{name}` holds no numbers to check")
        return kept


def is_large(inputs: Mapping[str, Any]) -> bool:
    return sum(v.layout.nbytes for v in inputs.values() if isinstance(v, Values)) > LARGE_BYTES


def wide_type(dtype: np.dtype[Any]) -> Any:
    return {"f": np.float64, "c": np.complex128}.get(dtype.kind, dtype)


def widened(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray | np.generic)
    return value.astype(wide_type(value.dtype)) if is_array else value
