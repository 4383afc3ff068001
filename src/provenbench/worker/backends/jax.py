"""The `jax` back end: arrays on the target's NVIDIA GPU, or on the CPU where it names none."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from ctypes import c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.model.workload import Skip, Wrong
from provenbench.worker.backends import Backend, cuda, cuda_driver, finished_on_host
from provenbench.worker.backends.jax_results import JaxClock, in_fp64, is_jax_array
from provenbench.worker.discovery import software
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import Layout, as_held, dtype_of, format_name
from provenbench.worker.gate.memory import host_cache_bytes
from provenbench.worker.gate.references import AS_SET, wide_type
from provenbench.worker.timing.clocks import Clock


def opened(job: PythonJob, tracker: Tracker) -> "Device":
    plugins = (use for use in software.packages() if use.startswith("package:jax-cuda"))
    for package in ("jax", "jaxlib", *(use.removeprefix("package:") for use in plugins)):
        tracker.package(package)
    if not importlib.util.find_spec("jax"):
        raise Skip("JAX is not installed in this environment")
    # JAX would take most of the card, which the other side of a comparison needs too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    target = job["device"]
    if target is None or target["type"] == "cpu":
        jax.config.update("jax_platforms", "cpu")
        device = device_at(jax.devices("cpu")[0])
        tracker.name_device(*device.identity())
    else:
        card = cuda_driver.card_of(target)
        places = [p for p in jax.devices() if p.platform == "gpu" and p.local_hardware_id == card]
        if not places:
            raise Skip("this installation of JAX cannot use the target's GPU")
        device = device_at(places[0])
    jax.config.update("jax_default_device", device.place)
    return device


def device_at(place: Any) -> "Device":
    """Return the back end for a `jax.Device`."""
    if place.platform == "cpu":
        return Device(place)
    if "cuda" not in place.client.platform_version:
        raise Skip(f"there is no clock for JAX's device `{place}`")
    return OnNvidia(place)


class Held:
    """A buffer of the gate. JAX's arrays cannot be written, so writing replaces the array."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.nbytes = array.nbytes


class Device(Backend):
    kind = "jax"
    has_narrow_floats = confines_writes = computes_references = wraps_arrays = True

    def __init__(self, place: Any) -> None:
        import jax

        Backend.__init__(self)
        self._jax, self.place, self.on_host = jax, place, place.platform == "cpu"
        self.cache_bytes = host_cache_bytes() if self.on_host else None
        self.may_default_to_tf32 = not self.on_host

    def identity(self) -> tuple[str | None, str]:
        return None, f"JAX {self._jax.__version__}"

    def new_clock(self) -> Clock:
        return JaxClock()

    def check_layout(self, name: str, layout: Layout) -> None:
        """Accept every layout, since JAX copies an array into its own."""
        if layout.dtype.itemsize == 8 and layout.dtype != np.complex64:
            canonical = self._jax.dtypes.canonicalize_dtype(layout.dtype)
            if canonical != layout.dtype:
                raise Skip(f"`{name}` is {layout.dtype}, for which JAX needs `jax_enable_x64`")

    def argument(self, array: Any, *, requires_grad: bool = False) -> Any:
        return array.array if isinstance(array, Held) else array

    def allocate(self, like: NDArray[Any]) -> Held:
        return Held(self._filled(like.shape, format_name(like.dtype), 0))

    def write(self, array: Held, values: NDArray[Any]) -> None:
        with in_fp64():  # or JAX would narrow the gate's 64-bit arrays
            placed = self._jax.device_put(np.array(values, array.dtype, order="C"), self.place)
            array.array = placed.block_until_ready()

    def fill(self, array: Held, value: Any) -> None:
        """Free the array first, so that the new values are likely to land in its memory."""
        array.array = None
        array.array = self._filled(array.shape, array.dtype, value)

    def copy(self, to: Held, array: Any) -> None:
        with in_fp64():
            copy = self._jax.device_put(self.argument(array), self.place, may_alias=False)
            to.array = copy.block_until_ready()

    def read(self, array: Any, into: NDArray[Any]) -> None:
        into[...] = np.asarray(self._alive(array))

    def holds(self, value: object) -> bool:
        return isinstance(value, Held) or (is_jax_array(value) and value.devices() == {self.place})  # type: ignore[attr-defined]

    def takes(self, value: object) -> bool:
        return isinstance(value, Held) or is_jax_array(value)

    def layout_of(self, array: Any) -> Layout:
        dtype = dtype_of(array.dtype)
        steps = np.cumprod([dtype.itemsize, *array.shape[:0:-1]])[::-1] if array.shape else ()
        return Layout(array.shape, dtype, tuple(map(int, steps)))

    def position_of(self, array: Any) -> object:
        return id(array)

    def may_overwrite(self, array: Any, operands: Iterable[Any]) -> bool:
        return True  # `fill` leaves the returned array itself as it is

    def to_numpy(self, value: Any) -> NDArray[Any]:
        return as_held(np.array(self.argument(value)))

    def adopt(self, name: str, value: object) -> Held:
        if self.holds(value):
            return Held(value)
        self.write(held := self.allocate(host := as_held(finished_on_host(name, value))), host)
        return held

    def widened(self, array: Any) -> Held:
        with in_fp64():
            wide = self.argument(array).astype(wide_type(dtype_of(array.dtype)))
            return Held(self._jax.device_put(wide, self.place).block_until_ready())

    def computing_at(self, precision: str | None) -> contextlib.AbstractContextManager[object]:
        if precision == AS_SET:
            return contextlib.nullcontext()
        return in_fp64() if precision == "fp64" else self._jax.default_matmul_precision("highest")

    def call_on_cpu(
        self, reference: Callable[..., object], inputs: Mapping[str, Any], marked: Collection[str]
    ) -> object:
        cpu = self._jax.devices("cpu")[0]
        hosted = ((name, v) for name, v in inputs.items() if isinstance(v, np.ndarray))
        arrays = {name: v.astype(format_name(v.dtype), copy=False) for name, v in hosted}
        with self._jax.default_device(cpu):
            return reference(**{**inputs, **self._jax.device_put(arrays, cpu)})

    def _filled(self, shape: tuple[int, ...], dtype: Any, value: Any) -> Any:
        with in_fp64():
            filled = self._jax.numpy.full(shape, value, dtype, device=self.place)
            return filled.block_until_ready()

    def _alive(self, array: Any) -> Any:
        if (value := self.argument(array)).is_deleted():
            raise Wrong("it donates or deletes an input, which must be left as it is")
        return value


class OnNvidia(cuda.OnCard, Device):
    def __init__(self, place: Any) -> None:
        Device.__init__(self, place)
        cuda.OnCard.__init__(self, place.local_hardware_id)
        self.stream = cuda_driver.made("cuStreamCreate", cuda_driver.NON_BLOCKING)

    def new_clock(self) -> Clock:
        return _CardClock(self._card, self._context, self.stream)

    def used_bytes(self) -> int | None:
        return None  # JAX's peak cannot be reset

    def address(self, array: Any) -> int:
        return int(self._alive(array).unsafe_buffer_pointer())

    def fill(self, array: Held, value: Any) -> None:
        Device.fill(self, array, value)


class _CardClock(JaxClock, cuda.CudaClock):
    def _join(self, result: object, event: c_void_p) -> None:
        """Wait for the result alone. Waiting for every stream would add about 90 µs of JAX's."""
        for array in filter(is_jax_array, sys.modules["jax"].tree.leaves(result)):
            array.__dlpack__(stream=self._stream and self._stream.value)  # makes the stream wait
