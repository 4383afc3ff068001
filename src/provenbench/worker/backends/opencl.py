"""The `opencl` back end. Its `Device` is what a workload's `setup` gets."""

import ctypes
import functools
import json
import os
import re
import shlex
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter_ns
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
from provenbench.worker.backends import Backend, DeviceChanged, cuda, require_room
from provenbench.worker.backends.brackets import brackets_of
from provenbench.worker.backends.sources import Sources
from provenbench.worker.discovery import devices, selection
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.timing.caches import host_cache_bytes

# Every queue made since the case began. A workload's own must be idle when the clock stops.
_queues: list[cl.CommandQueue] = []


def _list_queues() -> None:
    """Note every new queue, through a subclass: pyopencl's own class cannot be patched."""
    plain = cl.CommandQueue

    class CommandQueue(cl.CommandQueue):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            _queues.append(self)

    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if module is not cl._cl and names.get("CommandQueue") is plain:
            names["CommandQueue"] = CommandQueue


@functools.cache
def _context(selector: str, expected: str) -> tuple[cl.Context, DeviceFacts]:
    """Open the target's device, once for each process. The arguments are JSON, to be hashable."""
    # Left to the scheduler, PoCL's threads often wake on one core, and a call of a few
    # milliseconds takes half as long again. PoCL pins thread i to CPU i, so those must be ours.
    cpus = os.sched_getaffinity(0)
    if cpus == set(range(os.cpu_count() or 0)):
        os.environ.setdefault("POCL_AFFINITY", "1")
    found = [pair for pair in devices.find() if selection.matches(json.loads(selector), pair[1])]
    # The caller watches the settings, for every back end.
    probed = {n: v for n, v in json.loads(expected).items() if n not in GpuSettings.__annotations__}
    if [selection.identity(facts) for _, facts in found] != [probed]:
        raise DeviceChanged(selection.changed([facts for _, facts in found]))
    _list_queues()
    return cl.Context([found[0][0]]), found[0][1]


def runs_items_in_turn(device: cl.Device) -> bool:
    """Tell whether work-items run one after another, as on any CPU driver but llvmpipe."""
    is_cpu = device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU
    return bool(is_cpu) and not device.name.startswith("llvmpipe")


class Device(Backend):
    has_clock = True

    def __init__(self, job: PythonJob, tracker: Tracker) -> None:
        super().__init__(job, tracker)
        tracker.package("pyopencl")
        self.context, self.info = _context(json.dumps(job["selector"]), json.dumps(job["device"]))
        self.queue = cl.CommandQueue(
            self.context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        _queues.clear()
        self.on_host = self.info["type"] == "cpu"
        self._sources = Sources(Path(job["study"]), tracker)
        self._builds: list[KernelBuild] = []
        self._late_ms: list[float] = []
        self._wall_ms: list[float] = []
        self._last_ms = 0.0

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

    def check_buffers(self, sizes_bytes: Sequence[int]) -> None:
        """Skip the case unless the device can hold buffers of these sizes together."""
        require_room(sizes_bytes, self.info["max_allocation_bytes"], self.info["memory_bytes"])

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

    def end_process(self) -> None:
        """Do nothing, since every case has its own process. Older workloads may call this."""

    @functools.cached_property
    def cache_bytes(self) -> int | None:  # type: ignore[override]
        if self.on_host:
            return host_cache_bytes()
        if "nvidia" in self.info["vendor"].lower():
            return cuda.second_level_bytes(self.info["pci"])
        return devices.last_level_bytes(self.queue.device)

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        if not self.info["fp64"] and any(a.dtype in (np.float64, np.complex128) for a in arrays):
            raise Skip("the device has no FP64")
        self.check_buffers([array.nbytes for array in arrays])

    def allocate(self, like: NDArray[Any], *, output: bool) -> pyopencl.array.Array:
        return pyopencl.array.Array(self.queue, like.shape, like.dtype, strides=like.strides)

    def write(self, array: Any, values: NDArray[Any]) -> None:
        if values.size:
            cl.enqueue_copy(self.queue, array.data, values)

    def fill(self, array: Any, value: Any) -> None:
        cl.enqueue_fill_buffer(self.queue, array.data, value, 0, array.nbytes)

    def copy(self, to: Any, array: Any) -> None:
        cl.enqueue_copy(self.queue, to.data, array.data)

    def read(self, array: Any, into: NDArray[Any]) -> None:
        if into.size:
            cl.enqueue_copy(self.queue, into, array.data)

    def wait(self) -> None:
        self.queue.finish()

    def time(self, call: Callable[[], object]) -> float:
        finish = self.queue.finish
        finish()
        start = perf_counter_ns()
        call()
        finish()
        return self._stop(start)

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Time a call between two kernels of ours.

        A library's own event may cover only its last kernel, and NVIDIA's driver gives markers no
        true times. The first kernel spins while Python prepares the launches, or a short call's
        device time would be mostly that wait. A user event would deadlock a call that waits.
        """
        brackets = brackets_of(self.context)
        brackets.spin(self.queue, 0).wait()
        start = perf_counter_ns()
        first = brackets.spin(self.queue, 0.5 + min(self._last_ms, 2) if hold else 0)
        call()
        last = brackets.spin(self.queue, 0)
        self.queue.finish()
        wall_ms = self._stop(start)
        self.clock_fault = brackets.clock_fault
        return wall_ms, 0 if self.clock_fault else (last.profile.start - first.profile.end) / 1e6

    def facts(self) -> Description:
        affinity = os.environ.get("POCL_AFFINITY")
        return {"builds": self._builds, "POCL_AFFINITY": affinity, **self.seen}

    def close(self) -> None:
        if self._late_ms:
            late_ms = statistics.median(self._late_ms)
            if late_ms > max(0.01, 0.02 * statistics.median(self._wall_ms)):
                raise Wrong(
                    f"work was still running on another queue for {late_ms:.3g} ms after the "
                    "clock stopped; finish that queue inside `run`"
                )

    def _stop(self, start_ns: int) -> float:
        wall_ms = self._last_ms = (perf_counter_ns() - start_ns) / 1e6
        if _queues:
            # The second wait is on idle queues: it shows what a wait costs by itself.
            self._late_ms.append(_wait_ms(_queues) - _wait_ms(_queues))
            self._wall_ms.append(wall_ms)
            for queue in _queues:
                if queue.device != self.queue.device:
                    raise Wrong(f"the workload made a queue on another device: {queue.device.name}")
            del _queues[16:-16]  # a workload may make a new queue in every call
        return wall_ms


def _wait_ms(queues: Sequence[cl.CommandQueue]) -> float:
    start = perf_counter_ns()
    for queue in queues:
        queue.finish()
    return (perf_counter_ns() - start) / 1e6
