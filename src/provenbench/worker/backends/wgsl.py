"""WGSL programs, their kernels and their clock. Only this module uses wgpu's private interface."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from wgpu.backends.wgpu_native import _api

from provenbench.worker.timing.clocks import CallTimes, Clock

MOST_GROUPS = 65_535
"""The limit on work-groups in one dimension of a dispatch."""
_MOST_SPANS = 2048
_COPIES = ("copy_buffer_to_buffer", "clear_buffer")
_SPIN = """
@group(0) @binding(0) var<storage, read_write> x: u32;
@compute @workgroup_size(1)
fn spin() {
  var y = x;
  for (var turn = 0; turn < 8192; turn++) { y = (y ^ (y >> 7)) * 2654435761u + 1; }
  x = y;
}
"""


@dataclass(frozen=True)
class Kernel:
    """An entry point with its buffers and its count of work-groups."""

    pipeline: Any
    buffers: Any
    groups: tuple[int, int, int]


class Program:
    def __init__(self, gpu: Any, text: str, *, checked: bool) -> None:
        self._gpu = gpu
        self._pipelines: dict[str, _api.GPUComputePipeline] = {}
        self._module = gpu.create_shader_module(code=text) if checked else _unchecked(gpu, text)

    def kernel(self, entry: str, groups: int | tuple[int, ...], *arrays: Any) -> Kernel:
        """Bind `arrays` to an entry point, as 0, 1, … of group 0. None skips a binding."""
        if entry not in self._pipelines:
            stage = {"module": self._module, "entry_point": entry}
            self._pipelines[entry] = self._gpu.create_compute_pipeline(layout="auto", compute=stage)
        pipeline = self._pipelines[entry]
        entries = [
            {"binding": index, "resource": {"buffer": getattr(array, "buffer", array)}}
            for index, array in enumerate(arrays)
            if array is not None
        ]
        layout = pipeline.get_bind_group_layout(0)
        bound = self._gpu.create_bind_group(layout=layout, entries=entries)
        x, y, z, *_ = *((groups,) if isinstance(groups, int) else groups), 1, 1
        return Kernel(pipeline, bound, (x, y, z))


def folded(groups: int) -> tuple[int, int]:
    """Spread work-groups over two dimensions. The shader must ignore those past its count."""
    rows = -(-groups // MOST_GROUPS)
    return -(-groups // rows), rows


def recorded(gpu: Any, kernels: Iterable[Kernel]) -> Callable[[], None]:
    """Record the kernels in one compute pass. Return a function that submits it, once."""
    encoder = gpu.create_command_encoder()
    compute_pass = encoder.begin_compute_pass()
    # These calls bypass wgpu's slow wrappers. `finish` still reports any error.
    native, within, null = _api.lib, compute_pass._internal, _api.ffi.NULL
    for kernel in kernels:
        native.wgpuComputePassEncoderSetPipeline(within, kernel.pipeline._internal)
        native.wgpuComputePassEncoderSetBindGroup(within, 0, kernel.buffers._internal, 0, null)
        native.wgpuComputePassEncoderDispatchWorkgroups(within, *kernel.groups)
    compute_pass.end()
    return functools.partial(gpu.queue.submit, [encoder.finish()])


def waiter(gpu: Any) -> Callable[[], None]:
    """Return a function that waits in its own thread, where wgpu's would wake another."""
    poll, device, null = _api.lib.wgpuDevicePoll, gpu._internal, _api.ffi.NULL

    def wait() -> None:
        poll(device, True, null)

    return wait


def _unchecked(gpu: Any, text: str) -> Any:
    """Compile without the bounds checks and loop counters that wgpu adds for the web."""
    code, label = _api.to_c_string_view(text), _api.to_c_string_view("")
    source = _api.new_struct_p("WGPUShaderSourceWGSL *", code=code)
    source.chain.sType = _api.lib.WGPUSType_ShaderSourceWGSL
    chain = _api.ffi.cast("WGPUChainedStruct *", source)
    asked = _api.new_struct_p("WGPUShaderModuleDescriptor *", nextInChain=chain, label=label)
    module = _api.libf.wgpuDeviceCreateShaderModuleTrusted(gpu._internal, asked, 0)
    return _api.GPUShaderModule("", module, gpu)


class VulkanClock(Clock):
    """Sums timestamps around a call's passes and copies. With one queue, no work can escape."""

    def __init__(self, gpu: Any, tick_ns: float, *, is_gpu: bool) -> None:
        super().__init__(waiter(gpu))
        self._gpu, self._tick_ns, self._spans = gpu, tick_ns, 0
        self._is_gpu = is_gpu
        self.has_device_time = "timestamp-query" in gpu.features

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> CallTimes:
        if not self.has_device_time:
            return super().read(call)
        span_ms = self._empty_span_ms
        wall_ms, device_ms = self._stamped(call)
        return CallTimes(wall_ms, max(0, device_ms - self._spans * span_ms))

    def _stamped(self, call: Callable[[], object]) -> tuple[float, float]:
        with self._stamping():
            wall_ms = self.time(call)
        return wall_ms, self._stamped_ms() if 0 < self._spans <= _MOST_SPANS else 0.0

    @functools.cached_property
    def _empty_span_ms(self) -> float:
        """What a GPU's timestamps give for a pass with nothing in it."""
        empty = (self._stamped(lambda: recorded(self._gpu, [])())[1] for _ in range(9))
        return statistics.median(empty) if self._is_gpu else 0.0

    def speed(self) -> float | None:
        device_ms = self.read(lambda: recorded(self._gpu, [self._spinner])()).device_ms
        return 1 / device_ms if device_ms else None

    @functools.cached_property
    def _spinner(self) -> Kernel:
        word = self._gpu.create_buffer(size=4, usage="STORAGE")
        return Program(self._gpu, _SPIN, checked=True).kernel("spin", 1, word)

    @functools.cached_property
    def _stamps(self) -> Any:
        return self._gpu.create_query_set(type="timestamp", count=2 * _MOST_SPANS)

    @contextlib.contextmanager
    def _stamping(self) -> Iterator[None]:
        encoders: Any = _api.GPUCommandEncoder
        stamps, self._spans = self._stamps, 0
        plain = {name: getattr(encoders, name) for name in ("begin_compute_pass", *_COPIES)}

        def begin(encoder: Any, *ends: str, **options: Any) -> Any:
            if self._spans <= _MOST_SPANS:
                places = {"beginning": 2 * self._spans - 2, "end": 2 * self._spans - 1}
                indices = {f"{end}_of_pass_write_index": places[end] for end in ends}
                options["timestamp_writes"] = {"query_set": stamps, **indices}
            return plain["begin_compute_pass"](encoder, **options)

        def stamped_pass(encoder: Any, **options: Any) -> Any:
            self._spans += 1
            return begin(encoder, "beginning", "end", **options)

        def stamped_copy(encoder: Any, name: str, *arguments: Any, **options: Any) -> None:
            self._spans += 1  # only a pass can write a timestamp, so empty ones stand around it
            begin(encoder, "beginning").end()
            plain[name](encoder, *arguments, **options)
            begin(encoder, "end").end()

        encoders.begin_compute_pass = stamped_pass
        for name in _COPIES:
            setattr(encoders, name, functools.partialmethod(stamped_copy, name))
        try:
            yield
        finally:
            for name, method in plain.items():
                setattr(encoders, name, method)

    def _stamped_ms(self) -> float:
        buffer = self._gpu.create_buffer(size=16 * self._spans, usage="QUERY_RESOLVE|COPY_SRC")
        encoder = self._gpu.create_command_encoder()
        encoder.resolve_query_set(self._stamps, 0, 2 * self._spans, buffer, 0)
        self._gpu.queue.submit([encoder.finish()])
        ticks = np.frombuffer(self._gpu.queue.read_buffer(buffer), np.int64)
        return float((ticks[1::2] - ticks[::2]).sum() * self._tick_ns / 1e6)
