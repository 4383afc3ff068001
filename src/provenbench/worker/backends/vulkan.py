"""The `vulkan` back end, through wgpu. Its `Device` is what a workload's `setup` gets."""

import contextlib
import functools
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.model.measurement import Description, KernelBuild
from provenbench.model.workload import Skip, Unavailable
from provenbench.worker.backends import Backend, DeviceChanged, cuda, require_room
from provenbench.worker.backends.sources import Sources
from provenbench.worker.discovery import adapters
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.timing.caches import host_cache_bytes

_FEATURES = {"timestamp-query", "shader-f16", "shader-f64", "cooperative-matrix", "subgroup"}
_USAGE = "STORAGE|UNIFORM|COPY_SRC|COPY_DST"
_MOST_PASSES = 2048


@dataclass(frozen=True, eq=False)
class Array:
    buffer: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    size: int
    nbytes: int


@functools.cache
def _opened(name: str, rank: int, namesakes: int) -> Any:
    """Open an adapter. wgpu gives no address, so only the loader's order tells twins apart."""
    import wgpu
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    set_instance_extras(backends=["Vulkan"], flags=[])
    found = [a for a in wgpu.gpu.enumerate_adapters_sync() if a.info["device"] == name]
    if not found:
        raise Unavailable(f"wgpu does not accept the Vulkan adapter {name}")
    if len(found) != namesakes:
        raise Skip(
            f"Vulkan lists {namesakes} adapters named {name} and wgpu lists {len(found)}, so the "
            "target's cannot be told from its twin; name one driver in `VK_DRIVER_FILES`"
        )
    features: Any = sorted(_FEATURES & set(found[rank].features))
    # wgpu-native lists its experimental features, but its published build refuses them.
    with contextlib.suppress(RuntimeError):
        return found[rank].request_device_sync(required_features=features)
    features = sorted(set(features) - {"cooperative-matrix"})
    return found[rank].request_device_sync(required_features=features)


class Device(Backend):
    def __init__(self, job: PythonJob, tracker: Tracker) -> None:
        super().__init__(job, tracker)
        tracker.package("wgpu")
        tracker.library("vulkan")
        if own_build := os.environ.get("WGPU_LIB_PATH"):
            tracker.file(Path(own_build))
        if not importlib.util.find_spec("wgpu"):
            raise Skip("wgpu is not installed in this environment; `lavapipe` has it")
        every = adapters.listed()
        if len(found := adapters.of_device(job["device"], every)) != 1:
            if job["device"] and job["device"]["platform"] == adapters.PLATFORM and not found:
                raise DeviceChanged("the Vulkan adapter has gone since it was probed")
            listing = "; ".join(map(adapters.describe, every)) or "none"
            raise Skip(f"it needs one Vulkan adapter for this target's device; found {listing}")
        info = found[0]
        self.name_device(info["name"], adapters.driver_of(info))
        self._held = adapters.loader()  # so that wgpu finds the environment's own
        self.gpu = _opened(info["name"], info["rank"], info["namesakes"])
        self.queue, self.features = self.gpu.queue, set(self.gpu.features)
        largest = min(
            self.gpu.limits[f"max-{n}-size"] for n in ("buffer", "storage-buffer-binding")
        )
        self.info = info.copy()
        self.info.update({"max_allocation_bytes": largest, "fp64": "shader-f64" in self.features})
        self.on_host, self.has_clock = info["type"] == "cpu", "timestamp-query" in self.features
        self.cache_bytes = (
            host_cache_bytes() if self.on_host else cuda.second_level_bytes(info["pci"])
        )
        self._wgsl = importlib.import_module(f"{__package__}.wgsl")
        self._sources = Sources(Path(job["study"]), tracker)
        self._builds: list[KernelBuild] = []
        self._fillers: dict[tuple[int, bytes], Array] = {}

    def build(
        self,
        source: str | Path,
        constants: Mapping[str, object] | None = None,
        *,
        checked: bool = True,
    ) -> Any:
        """Compile WGSL text, or a file beside the caller's or in the study."""
        name, text = self._sources.read(source, sys._getframe(1).f_code.co_filename)
        lines = [f"const {n} = {str(v).lower()};" for n, v in (constants or {}).items()]
        self._builds.append(
            {"file": name, "options": [line[6:-1].replace(" ", "") for line in lines]}
        )
        text = "\n".join([re.sub(r"(?m)^#line .*", "", text), *lines])
        return self._wgsl.Program(self.gpu, text, checked=checked)

    def recorded(self, *kernels: Any) -> Callable[[], None]:
        """Record the kernels in one compute pass. Return a function that submits it, once."""
        encoder = self.gpu.create_command_encoder()
        compute_pass = encoder.begin_compute_pass()
        self._wgsl.record(compute_pass, kernels)
        compute_pass.end()
        return functools.partial(self.queue.submit, [encoder.finish()])

    def launch(self, *kernels: Any) -> None:
        self.recorded(*kernels)()

    def wait(self) -> None:
        self._wgsl.wait(self.gpu)

    def check_buffers(self, sizes_bytes: Sequence[int]) -> None:
        require_room(sizes_bytes, self.info["max_allocation_bytes"], self.info["memory_bytes"])

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        if not self.info["fp64"] and any(a.dtype in (np.float64, np.complex128) for a in arrays):
            raise Skip("the adapter has no FP64")
        self.check_buffers([array.nbytes for array in arrays])

    def empty(self, size_bytes: int) -> Any:
        return self.gpu.create_buffer(size=max(1, -(-size_bytes // 4)) * 4, usage=_USAGE)

    def allocate(self, like: NDArray[Any], *, output: bool = False) -> Array:
        return Array(self.empty(like.nbytes), like.shape, like.dtype, like.size, like.nbytes)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        data = values.ravel("K").view(np.uint8)
        if data.size:
            self.queue.write_buffer(
                array.buffer, 0, np.pad(data, (0, -data.size % 4)) if data.size % 4 else data
            )
            self.queue.submit([])  # or it would wait for the next submission, inside the clock

    def fill(self, array: Array, value: Any) -> None:
        key = array.nbytes, np.asarray(value).tobytes()
        if key not in self._fillers:
            values = np.full(array.size, value, array.dtype)
            self._fillers[key] = self.allocate(values)
            self.write(self._fillers[key], values)
        self.copy(array, self._fillers[key])

    def copy(self, to: Array, array: Array) -> None:
        encoder = self.gpu.create_command_encoder()
        encoder.copy_buffer_to_buffer(array.buffer, 0, to.buffer, 0, to.buffer.size)
        self.queue.submit([encoder.finish()])

    def read(self, array: Array, into: NDArray[Any]) -> None:
        into.ravel("K")[:] = np.frombuffer(
            self.queue.read_buffer(array.buffer), into.dtype, into.size
        )

    def time(self, call: Callable[[], object]) -> float:
        self.wait()
        start = perf_counter_ns()
        call()
        self.wait()  # there is one queue, so no work can outlive this
        return (perf_counter_ns() - start) / 1e6

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Sum the times of the call's compute passes, each of which gets two timestamps."""
        if not self.has_clock:
            return self.time(call), 0.0
        stamps, encoders = self._stamps, type(self.gpu.create_command_encoder())
        plain, count = encoders.begin_compute_pass, 0

        def stamped(encoder: Any, **options: Any) -> Any:
            nonlocal count
            count += 1
            indices = {
                "beginning_of_pass_write_index": 2 * count - 2,
                "end_of_pass_write_index": 2 * count - 1,
            }
            own = (
                {"timestamp_writes": {"query_set": stamps, **indices}}
                if count <= _MOST_PASSES
                else {}
            )
            return plain(encoder, **options | own)

        encoders.begin_compute_pass = stamped
        try:
            wall_ms = self.time(call)
        finally:
            encoders.begin_compute_pass = plain
        return wall_ms, self._stamped_ms(count) if 0 < count <= _MOST_PASSES else 0.0

    @functools.cached_property
    def _stamps(self) -> Any:
        return self.gpu.create_query_set(type="timestamp", count=2 * _MOST_PASSES)

    def _stamped_ms(self, passes: int) -> float:
        buffer = self.gpu.create_buffer(size=16 * passes, usage="QUERY_RESOLVE|COPY_SRC")
        encoder = self.gpu.create_command_encoder()
        encoder.resolve_query_set(self._stamps, 0, 2 * passes, buffer, 0)
        self.queue.submit([encoder.finish()])
        ticks = np.frombuffer(self.queue.read_buffer(buffer), np.int64)
        return float((ticks[1::2] - ticks[::2]).sum() * self.info["timestamp_ns"] / 1e6)

    def facts(self) -> Description:
        return {"builds": self._builds, "adapter": self.info, **self.seen}
