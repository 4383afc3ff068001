"""The `opencl` back end. Its `Device` is what a workload's `setup` gets."""

import ctypes
import functools
import json
import re
import shlex
import statistics
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
from numpy.typing import NDArray

from provenbench.worker import devices, selection, software
from provenbench.worker.backends import DeviceChanged
from provenbench.worker.tracking import Tracker
from provenbench.worker.verdict import Wrong
from provenbench.worker.workload import Skip

_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)

# Every queue made since the case began. A workload's own must be idle when the clock stops.
_queues: list[cl.CommandQueue] = []


def _list_queues() -> None:
    """The class itself cannot be patched: its binding calls the constructor directly."""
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
def _empty_kernel(context: cl.Context) -> cl.Kernel:
    return cl.Kernel(cl.Program(context, "kernel void empty() {}").build(cache_dir=False), "empty")  # type: ignore[arg-type]


@functools.cache
def _context(selector: str, expected: str) -> tuple[cl.Context, dict[str, Any]]:
    found = [pair for pair in devices.find() if selection.matches(json.loads(selector), pair[1])]
    if [selection.identity(facts) for _, facts in found] != [json.loads(expected)]:
        raise DeviceChanged(selection.changed([facts for _, facts in found]))
    _list_queues()
    return cl.Context([found[0][0]]), found[0][1]


class Device:
    has_clock = True

    def __init__(self, job: Mapping[str, Any], tracker: Tracker) -> None:
        if job["device"] is None:
            raise Skip("it needs an OpenCL device, and this target names none")
        tracker.package("pyopencl")
        self.context, self.info = _context(json.dumps(job["selector"]), json.dumps(job["device"]))
        self.queue = cl.CommandQueue(
            self.context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        _queues.clear()
        self._tracker = tracker
        self._study = Path(job["study"])
        self._builds: list[dict[str, Any]] = []
        self._late_ms: list[float] = []
        self._wall_ms: list[float] = []
        self._can_hold = True

    def build(self, source: str | Path, options: str | Sequence[str] = ()) -> cl.Program:
        """Compiles OpenCL C text, or a file beside the caller's or in the study."""
        words = shlex.split(options) if isinstance(options, str) else list(options)
        folders = [Path(sys._getframe(1).f_code.co_filename).parent, self._study]
        name = None
        if isinstance(source, Path) or not re.search(r"[{\n]", source):
            path = self._locate(str(source), folders)
            if path is None:
                raise FileNotFoundError(
                    f"no kernel file `{source}` by the workload or in the study"
                )
            name, source, folders = path.name, path.read_text("utf-8-sig"), [path.parent, *folders]
        folders += [self._study / folder for folder in re.findall(r"-I\s*(\S+)", " ".join(words))]
        text = self._with_includes(source, folders, ())
        self._builds.append({"file": name, "options": words})
        try:
            return cl.Program(self.context, text).build(words, cache_dir=False)  # type: ignore[arg-type,no-any-return]
        except cl.RuntimeError:
            if not self.info["fp64"] and re.search(r"\bdouble", " ".join([text, *words])):
                raise Skip("the device has no FP64") from None
            raise

    def library(self, name: str) -> ctypes.CDLL:
        self._tracker.library(name)
        loaded = software.load_library(name)
        if loaded is None:
            raise Skip(f"{software.SONAMES[name]} is not installed in this environment")
        return loaded

    def check_buffers(self, sizes_bytes: Sequence[int]) -> None:
        """Skips the case unless the device can hold buffers of these sizes together."""
        for need, limit, what in (
            (max(sizes_bytes), self.info["max_allocation_bytes"], "in one buffer"),
            (sum(sizes_bytes), self.info["memory_bytes"], "in all"),
        ):
            if need > limit:
                raise Skip(
                    f"too little device memory: it needs {need / 2**20:,.0f} MiB {what}, "
                    f"and the limit is {limit / 2**20:,.0f} MiB"
                )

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

    def read(self, array: Any, into: NDArray[Any]) -> None:
        if into.size:
            cl.enqueue_copy(self.queue, into, array.data)

    def time(self, call: Callable[[], object]) -> float:
        finish = self.queue.finish
        finish()
        start = perf_counter_ns()
        call()
        finish()
        return self._stop(start)

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Empty kernels bracket the call: a library's own event may cover only its last kernel,
        and NVIDIA's driver gives markers no true times.

        Unheld, the first one passes while Python is still preparing the launch, and a short
        kernel's device time would be mostly that wait.
        """
        bracket = self.queue, _empty_kernel(self.context), (1,), (1,)
        cl.enqueue_nd_range_kernel(*bracket)  # some drivers compile at the first launch
        self.queue.finish()
        gate = _Hold(self.context) if hold and self._can_hold else None
        start = perf_counter_ns()
        first = cl.enqueue_nd_range_kernel(*bracket, wait_for=[gate.event] if gate else None)
        try:
            call()
            last = cl.enqueue_nd_range_kernel(*bracket)
        finally:
            timed_out = gate is not None and gate.release()
        self.queue.finish()
        wall_ms = self._stop(start)
        if timed_out:  # the workload waits for its own commands, so it cannot be held
            self._can_hold = False
            return wall_ms, float("nan")
        return wall_ms, (last.profile.start - first.profile.end) / 1e6

    def facts(self) -> dict[str, Any]:
        return {"builds": self._builds}

    def close(self) -> None:
        if self._late_ms:
            late_ms = statistics.median(self._late_ms)
            if late_ms > max(0.01, 0.02 * statistics.median(self._wall_ms)):
                raise Wrong(
                    f"work was still running on another queue for {late_ms:.3g} ms after the "
                    "clock stopped; finish that queue inside `run`"
                )

    def _stop(self, start_ns: int) -> float:
        wall_ms = (perf_counter_ns() - start_ns) / 1e6
        if _queues:
            # The second wait is on idle queues: it shows what a wait costs by itself.
            self._late_ms.append(_wait_ms(_queues) - _wait_ms(_queues))
            self._wall_ms.append(wall_ms)
            for queue in _queues:
                if queue.device != self.queue.device:
                    raise Wrong(f"the workload made a queue on another device: {queue.device.name}")
            del _queues[16:-16]  # a workload may make a new queue in every call
        return wall_ms

    def _locate(self, name: str, folders: Sequence[Path]) -> Path | None:
        for folder in folders:
            self._tracker.file(folder / name)  # its absence matters too: it would take precedence
            if (folder / name).is_file():
                return folder / name
        return None

    def _with_includes(self, text: str, folders: list[Path], within: tuple[Path, ...]) -> str:
        """Inlines includes, so that they enter the key and no driver's cache can miss an edit."""

        def inline(match: re.Match[str]) -> str:
            path = self._locate(match[1], folders)
            if path is None:
                return match[0]
            if path in within:
                return ""
            included = path.read_text("utf-8-sig")
            guard = "PROVENBENCH_ONCE_" + re.sub(r"\W", "_", path.name)
            if re.search(r"#\s*pragma\s+once", included):
                included = re.sub(r"#\s*pragma\s+once", "", included)
                included = f"#ifndef {guard}\n#define {guard}\n{included}\n#endif"
            inlined = self._with_includes(included, [path.parent, *folders], (*within, path))
            return f"\n{inlined}\n#line {text.count(chr(10), 0, match.end()) + 1}\n"

        return _INCLUDE.sub(inline, text)


def _wait_ms(queues: Sequence[cl.CommandQueue]) -> float:
    start = perf_counter_ns()
    for queue in queues:
        queue.finish()
    return (perf_counter_ns() - start) / 1e6


class _Hold:
    """An event that commands wait for. It lets go by itself, lest a blocking call deadlock."""

    def __init__(self, context: cl.Context) -> None:
        self.event = cl.UserEvent(context)
        self._first = threading.Lock()
        self._timer = threading.Timer(0.05, self.release)
        self._timer.start()

    def release(self) -> bool:
        """Whether it had been released already."""
        if not self._first.acquire(blocking=False):
            return True
        self.event.set_status(cl.command_execution_status.COMPLETE)
        self._timer.cancel()
        return False
