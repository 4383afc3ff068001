"""The `opencl` back end. Its `Device` is what a workload's `setup` gets."""

import ctypes
import functools
import gc
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
from numpy.typing import NDArray

from provenbench.model.facts import Device as DeviceFacts
from provenbench.model.facts import GpuSettings
from provenbench.model.job import PythonJob
from provenbench.model.measurement import Description, KernelBuild, KernelLaunch
from provenbench.model.workload import Skip, Wrong
from provenbench.worker.backends import Backend, DeviceChanged, cuda_driver
from provenbench.worker.backends.kernels import GROUP, Kernels, portable_source
from provenbench.worker.backends.opencl_clock import OpenclClock, OtherQueues, built_quietly
from provenbench.worker.discovery import cards, devices, selection
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.fixture import block_bytes
from provenbench.worker.gate.layouts import PAGE_BYTES, Layout
from provenbench.worker.gate.memory import host_cache_bytes
from provenbench.worker.timing.clocks import Clock

Array = pyopencl.array.Array


def opened(job: PythonJob, tracker: Tracker) -> "Device":
    tracker.package("pyopencl")
    # Left to the scheduler, PoCL's threads often wake on one core, and a call of a few
    # milliseconds takes half as long again. PoCL pins thread i to CPU i, so those must be ours.
    cpus = os.sched_getaffinity(0)
    if cpus == set(range(os.cpu_count() or 0)):
        os.environ.setdefault("POCL_AFFINITY", "1")
    matching = [pair for pair in devices.find() if selection.matches(job["selector"], pair[1])]
    # The caller watches the settings, for every back end.
    expected = dict(job["device"] or {})
    probed = {n: v for n, v in expected.items() if n not in GpuSettings.__annotations__}
    if [selection.identity(facts) for _, facts in matching] != [probed]:
        raise DeviceChanged(selection.changed([facts for _, facts in matching]))
    other_queues = OtherQueues()
    other_queues.watch()
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    queue = cl.CommandQueue(cl.Context([matching[0][0]]), properties=profiling)
    other_queues.clear()
    return Device(queue, matching[0][1], other_queues)


def device_of(queue: cl.CommandQueue) -> "Device":
    """Return the back end for a queue of the calling program, which may have others."""
    other_queues = OtherQueues()
    # No API lists a context's queues, so they are looked for among Python's objects.
    for value in gc.get_referents(*gc.get_objects()):
        is_queue = type(value) is cl.CommandQueue and value not in (queue, *other_queues)
        if is_queue and (value.context, value.device) == (queue.context, queue.device):
            other_queues.append(value)
    return Device(queue, devices.facts_of(queue.device.platform, queue.device), other_queues)


@functools.cache
def _allow_nested_sub_buffers() -> None:
    """Take a part of a guarded operand from its block, since OpenCL has no parts of parts."""
    plain = cl.Buffer.get_sub_region

    def get_sub_region(buffer: Any, origin: int, size: int, flags: Any = 0) -> cl.Buffer:
        block = buffer.associated_memobject
        return plain(block or buffer, origin + buffer.offset, size, flags)

    def sliced(buffer: cl.Buffer, span: slice) -> cl.Buffer:
        start, stop, _ = span.indices(buffer.size)
        return get_sub_region(buffer, start, stop - start)

    cl.Buffer.get_sub_region, cl.Buffer.__getitem__ = get_sub_region, sliced  # type: ignore[method-assign,assignment]


def runs_items_in_turn(device: cl.Device) -> bool:
    """Tell whether work-items run one after another, as on any CPU driver but llvmpipe."""
    is_cpu = device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU
    return bool(is_cpu) and not device.name.startswith("llvmpipe")


class Device(Backend):
    kind = "opencl"
    info: DeviceFacts

    def __init__(self, queue: cl.CommandQueue, info: DeviceFacts, others: OtherQueues) -> None:
        super().__init__()
        self.queue, self.context, self.info, self._others = queue, queue.context, info, others
        self.on_host = info["type"] == "cpu"
        self._builds: list[KernelBuild] = []
        _allow_nested_sub_buffers()

    def identity(self) -> tuple[str | None, str]:
        return self.info["name"], self.info["driver"]

    def new_clock(self) -> Clock:
        return OpenclClock(self.queue, self._others)

    def used_bytes(self) -> int | None:
        return None if self.on_host else cards.used_bytes(self.info["pci"])

    def build(self, source: str | Path, options: str | Sequence[str] = ()) -> cl.Program:
        """Compile OpenCL C text, or a file beside the caller's or in the study."""
        words = shlex.split(options) if isinstance(options, str) else list(options)
        includes = re.findall(r"-I\s*(\S+)", " ".join(words))
        name, text = self._sources.read(source, sys._getframe(1).f_code.co_filename, includes)
        self._builds.append({"file": name, "options": words})
        try:
            return cl.Program(self.context, text).build(words, cache_dir=False)  # type: ignore[arg-type,no-any-return]
        except cl.RuntimeError:
            if not self.info["fp64"] and re.search(r"\bdouble", " ".join([text, *words])):
                raise Skip("the device has no FP64") from None
            raise

    def launcher(self, kernel: cl.Kernel, items: int, group_size: int) -> Callable[[], None]:
        """Return a function that enqueues a kernel whose arguments are set.

        pyopencl's own launch makes an event. That costs NVIDIA's driver 7 µs, as much as all the
        rest of a small call.
        """
        enqueue = devices.loader().clEnqueueNDRangeKernel
        handles = ctypes.c_void_p(self.queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)
        sizes = (ctypes.byref(ctypes.c_size_t(size)) for size in (items, group_size))
        arguments = *handles, 1, None, *sizes, 0, None, None

        seen = KernelLaunch(kernel=kernel.function_name, items=[items], group=[group_size])
        if seen not in self.seen.setdefault("launches", []):
            self.seen["launches"].append(seen)

        def launch() -> None:
            if status := enqueue(*arguments):
                raise RuntimeError(f"{kernel.function_name}: OpenCL status {status}")

        return launch

    @functools.cached_property
    def cache_bytes(self) -> int | None:  # type: ignore[override]
        if self.on_host:
            return host_cache_bytes()
        if "nvidia" in self.info["vendor"].lower():
            return cuda_driver.second_level_bytes(self.info["pci"])
        return devices.last_level_bytes(self.queue.device)

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        if not self.info["fp64"] and any(a.dtype in (np.float64, np.complex128) for a in arrays):
            raise Skip("the device has no FP64")
        self.check_buffers([block_bytes(Layout.from_array(array)) for array in arrays])

    def allocate(self, like: NDArray[Any]) -> Array:
        return Array(self.queue, like.shape, like.dtype, strides=like.strides)

    def shift_bytes(self, block: Any, layout: Layout) -> int:
        """On a CPU, start each operand on a page, as a GPU's driver does with large buffers.

        The distance between two operands within a page changes a kernel's time by several percent.
        If `malloc` chose that distance, each process would have a different speed.
        """
        if not self.on_host:
            return 0
        alignment = self.queue.device.mem_base_addr_align // 8
        flags = cl.map_flags.READ
        mapped: Any = cl.enqueue_map_buffer(self.queue, block.data, flags, 0, (1,), np.dtype("u1"))
        with mapped[0].base:
            return int(-mapped[0].ctypes.data % PAGE_BYTES // alignment * alignment)

    def view(self, block: Any, start: int, layout: Layout) -> Array:
        data = block.data.get_sub_region(start, layout.nbytes) if layout.size else None
        return Array(self.queue, layout.shape, layout.dtype, strides=layout.strides, data=data)

    def write(self, array: Any, values: NDArray[Any]) -> None:
        self.write_bytes(array, 0, values.ravel("K"))

    def fill(self, array: Any, value: Any) -> None:
        cl.enqueue_fill_buffer(self.queue, array.base_data, value, array.offset, array.nbytes)

    def copy(self, to: Any, array: Any) -> None:
        if array.size:
            offsets = {"src_offset": array.offset, "dst_offset": to.offset}
            buffers = to.base_data, array.base_data
            cl.enqueue_copy(self.queue, *buffers, byte_count=array.nbytes, **offsets)

    def read(self, array: Any, into: NDArray[Any]) -> None:
        if into.size:
            cl.enqueue_copy(self.queue, into.ravel("K"), array.base_data, src_offset=array.offset)

    def write_bytes(self, array: Any, start: int, data: NDArray[Any]) -> None:
        if data.size:
            cl.enqueue_copy(self.queue, array.base_data, data, dst_offset=array.offset + start)

    def read_bytes(self, array: Any, start: int, count: int) -> NDArray[np.uint8]:
        data = np.empty(count, np.uint8)
        cl.enqueue_copy(self.queue, data, array.base_data, src_offset=array.offset + start)
        return data

    def wait(self) -> None:
        self.queue.finish()

    def kernels(self, stem: Path) -> Kernels | None:
        if self.queue.device.max_work_group_size < GROUP:
            return None
        program = built_quietly(self.context, portable_source(stem, fp64=self.info["fp64"]))
        kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}

        def launch(name: str, groups: int, *arguments: Any) -> None:
            for index, argument in enumerate(arguments):
                is_array = isinstance(argument, Array)
                kernels[name].set_arg(index, argument.data if is_array else argument)
            cl.enqueue_nd_range_kernel(self.queue, kernels[name], (groups * GROUP,), (GROUP,))

        return Kernels(launch, self.info["fp64"])

    def holds(self, value: object) -> bool:
        return isinstance(value, Array) and value.context == self.context

    def extent(self, array: Any) -> tuple[object, int, int]:
        buffer = array.base_data
        if buffer is None:
            return None, 0, 0
        start = buffer.offset + array.offset
        return (buffer.associated_memobject or buffer).int_ptr, start, start + array.nbytes

    def dense(self, array: Any) -> Any:
        if not array.offset:
            return array
        self.copy(moved := self.allocate(self.layout_of(array).dense()), array)
        return moved

    def adopt(self, name: str, value: Any) -> Any:
        if self.holds(value):
            if not self.layout_of(value).is_dense:
                raise Wrong(f"`{name}` is a view with gaps, which cannot be read from OpenCL")
            if value.queue not in (None, self.queue, *self._others):
                self._others.append(value.queue)
        return super().adopt(name, value)

    def facts(self) -> Description:
        affinity = os.environ.get("POCL_AFFINITY")
        return {"builds": self._builds, "POCL_AFFINITY": affinity, **self.seen}
