"""WGSL programs and their kernels. Only this module uses wgpu's private interface."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from wgpu.backends.wgpu_native import _api

MOST_GROUPS = 65_535
"""The limit on work-groups in one dimension of a dispatch."""
ENCODER: Any = _api.GPUCommandEncoder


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
        bound = self._gpu.create_bind_group(
            layout=pipeline.get_bind_group_layout(0), entries=entries
        )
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
    _record(compute_pass, kernels)
    compute_pass.end()
    return functools.partial(gpu.queue.submit, [encoder.finish()])


def _record(compute_pass: Any, kernels: Iterable[Kernel]) -> None:
    """Add kernels to a pass, without wgpu's slow wrappers. `finish` still reports any error."""
    native, within = _api.lib, compute_pass._internal
    for kernel in kernels:
        native.wgpuComputePassEncoderSetPipeline(within, kernel.pipeline._internal)
        native.wgpuComputePassEncoderSetBindGroup(
            within, 0, kernel.buffers._internal, 0, _api.ffi.NULL
        )
        native.wgpuComputePassEncoderDispatchWorkgroups(within, *kernel.groups)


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
    return _api.GPUShaderModule(
        "", _api.libf.wgpuDeviceCreateShaderModuleTrusted(gpu._internal, asked, 0), gpu
    )
