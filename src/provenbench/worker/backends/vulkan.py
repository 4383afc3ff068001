"""The `vulkan` back end, through wgpu. Its `Device` is what a workload's `setup` gets."""

import contextlib
import importlib.util
import os
import re
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.facts import Device as DeviceFacts
from provenbench.model.job import PythonJob
from provenbench.model.measurement import Description, KernelBuild
from provenbench.model.workload import Skip, Unavailable
from provenbench.worker.backends import Backend, DeviceChanged, cuda_driver
from provenbench.worker.backends.kernels import GROUP, Kernels, groups_for
from provenbench.worker.discovery import adapters
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.memory import host_cache_bytes
from provenbench.worker.timing.clocks import Clock

_FEATURES = {"timestamp-query", "shader-f16", "shader-f64", "cooperative-matrix", "subgroup"}
_USAGE = "STORAGE|UNIFORM|COPY_SRC|COPY_DST"
_FILL = f"""
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size({GROUP})
fn fill(@builtin(global_invocation_id) at: vec3u, @builtin(num_workgroups) groups: vec3u) {{
  for (var i = at.x; i < arrayLength(&words); i += groups.x * {GROUP}) {{ words[i] = WORD; }}
}}
"""


@dataclass(frozen=True, eq=False)
class Array:
    buffer: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    size: int
    nbytes: int
    strides: tuple[int, ...] = ()


def _open_adapter(name: str, rank: int, namesakes: int) -> Any:
    """Open an adapter. wgpu gives no address, so only the loader's order tells twins apart."""
    import wgpu
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    set_instance_extras(backends=["Vulkan"], flags=[])
    listed = [a for a in wgpu.gpu.enumerate_adapters_sync() if a.info["device"] == name]
    if not listed:
        raise Unavailable(f"wgpu does not accept the Vulkan adapter {name}")
    if len(listed) != namesakes:
        raise Skip(
            f"Vulkan lists {namesakes} adapters named {name} and wgpu lists {len(listed)}, so the "
            "target's cannot be told from its twin; name one driver in `VK_DRIVER_FILES`"
        )
    features: Any = sorted(_FEATURES & set(listed[rank].features))
    # wgpu-native lists its experimental features, but its published build refuses them.
    with contextlib.suppress(RuntimeError):
        return listed[rank].request_device_sync(required_features=features)
    features = sorted(set(features) - {"cooperative-matrix"})
    return listed[rank].request_device_sync(required_features=features)


def opened(job: PythonJob, tracker: Tracker) -> "Device":
    return Device(job, tracker)


class Device(Backend):
    kind = "vulkan"
    confines_writes = True
    info: DeviceFacts

    def __init__(self, job: PythonJob, tracker: Tracker) -> None:
        super().__init__()
        tracker.package("wgpu")
        tracker.library("vulkan")
        if own_build := os.environ.get("WGPU_LIB_PATH"):
            tracker.file(Path(own_build))
        if not importlib.util.find_spec("wgpu"):
            raise Skip("wgpu is not installed in this environment; `lavapipe` has it")
        every = adapters.listed()
        if len(matching := adapters.of_device(job["device"], every)) != 1:
            if job["device"] and job["device"]["platform"] == adapters.PLATFORM and not matching:
                raise DeviceChanged("the Vulkan adapter has gone since it was probed")
            listing = "; ".join(map(adapters.describe, every)) or "none"
            raise Skip(f"it needs one Vulkan adapter for this target's device; found {listing}")
        info = matching[0]
        tracker.name_device(info["name"], adapters.driver_of(info))
        self._held = adapters.loader()  # so that wgpu finds the environment's own
        self.gpu = _open_adapter(info["name"], info["rank"], info["namesakes"])
        self.queue, self.features = self.gpu.queue, set(self.gpu.features)
        limits = self.gpu.limits
        largest = min(limits["max-buffer-size"], limits["max-storage-buffer-binding-size"])
        self.info = info.copy()
        self.info.update({"max_allocation_bytes": largest, "fp64": "shader-f64" in self.features})
        self.on_host = info["type"] == "cpu"
        self.cache_bytes = (
            host_cache_bytes() if self.on_host else cuda_driver.second_level_bytes(info["pci"])
        )
        self._wgsl = importlib.import_module(f"{__package__}.wgsl")
        self._builds: list[KernelBuild] = []
        self._fillers: dict[int, tuple[Any, weakref.WeakKeyDictionary[Array, Any]]] = {}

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
        options = [line[6:-1].replace(" ", "") for line in lines]
        self._builds.append({"file": name, "options": options})
        text = "\n".join([re.sub(r"(?m)^#line .*", "", text), *lines])
        return self._wgsl.Program(self.gpu, text, checked=checked)

    def recorded(self, *kernels: Any) -> Callable[[], None]:
        """Record the kernels in one compute pass. Return a function that submits it, once."""
        return self._wgsl.recorded(self.gpu, kernels)  # type: ignore[no-any-return]

    def launch(self, *kernels: Any) -> None:
        self.recorded(*kernels)()

    def wait(self) -> None:
        self._wgsl.waiter(self.gpu)()

    def new_clock(self) -> Clock:
        from provenbench.worker.backends.wgsl import VulkanClock  # it needs wgpu

        return VulkanClock(self.gpu, self.info["timestamp_ns"], is_gpu=not self.on_host)

    def used_bytes(self) -> int | None:
        import wgpu

        counts = wgpu.diagnostics.object_counts.get_dict()
        return None if self.on_host else int(counts["total"]["resource_mem"])

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        if not self.info["fp64"] and any(a.dtype in (np.float64, np.complex128) for a in arrays):
            raise Skip("the adapter has no FP64")
        self.check_buffers([array.nbytes for array in arrays])

    def empty(self, size_bytes: int) -> Any:
        return self.gpu.create_buffer(size=max(1, -(-size_bytes // 4)) * 4, usage=_USAGE)

    def allocate(self, like: NDArray[Any]) -> Array:
        buffer = self.empty(like.nbytes)
        return Array(buffer, like.shape, like.dtype, like.size, like.nbytes, like.strides)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        data = values.ravel("K").view(np.uint8)
        if data.size:
            words = np.pad(data, (0, -data.size % 4)) if data.size % 4 else data
            self.queue.write_buffer(array.buffer, 0, words)
            self.queue.submit([])  # or it would wait for the next submission, inside the clock

    def fill(self, array: Array, value: Any) -> None:
        """Fill with a shader: a copy from a filled buffer would drive the operands out of cache."""
        word = int.from_bytes((np.asarray(value).tobytes() * 8)[4:8], "little")
        if word not in self._fillers:
            program = self._wgsl.Program(self.gpu, f"{_FILL}const WORD = {word}u;", checked=True)
            self._fillers[word] = program, weakref.WeakKeyDictionary()
        program, bound = self._fillers[word]
        if array not in bound:
            bound[array] = program.kernel("fill", groups_for(array.nbytes // 4), array.buffer)
        self.launch(bound[array])

    def copy(self, to: Array, array: Array) -> None:
        encoder = self.gpu.create_command_encoder()
        encoder.copy_buffer_to_buffer(array.buffer, 0, to.buffer, 0, to.buffer.size)
        self.queue.submit([encoder.finish()])

    def read(self, array: Array, into: NDArray[Any]) -> None:
        data = self.queue.read_buffer(array.buffer)
        into.ravel("K")[:] = np.frombuffer(data, into.dtype, into.size)

    def write_bytes(self, array: Array, start: int, data: NDArray[np.uint8]) -> None:
        words = self._words(array, start, data.size)
        words[start % 4 : start % 4 + data.size] = data
        self.queue.write_buffer(array.buffer, start - start % 4, words)

    def read_bytes(self, array: Array, start: int, count: int) -> NDArray[np.uint8]:
        return self._words(array, start, count)[start % 4 : start % 4 + count]

    def _words(self, array: Array, start: int, count: int) -> NDArray[np.uint8]:
        """Read the whole words that hold a range of bytes."""
        first, end = start - start % 4, start + count + -(start + count) % 4
        return np.array(self.queue.read_buffer(array.buffer, first, end - first), np.uint8)

    def kernels(self, stem: Path) -> Kernels | None:
        """Build the checksum, which is all that there is in WGSL: few adapters have FP64."""
        text = f"{stem.with_suffix('.wgsl').read_text('utf-8')}const GROUP = {GROUP};"
        program, stamp = self._wgsl.Program(self.gpu, text, checked=True), self.empty(8)

        def launch(name: str, groups: int, array: Array, _: object, given: Any, rows: Any) -> None:
            self.queue.write_buffer(stamp, 0, given.tobytes())
            self.launch(program.kernel(name, groups, array, stamp, rows))

        return Kernels(launch, has_fp64=False)

    def holds(self, value: object) -> bool:
        return isinstance(value, Array)

    def extent(self, array: Array) -> tuple[object, int, int]:
        return array.buffer, 0, array.nbytes

    def facts(self) -> Description:
        return {"builds": self._builds, "adapter": self.info, **self.seen}
