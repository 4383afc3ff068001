"""Traces OpenCL's kernels and copies, by giving each command of a call an event.

Every OpenCL object points to its driver's table of functions, and every loader calls through that
table. So replacing entries there reaches pyopencl, a library such as CLBlast, and ctypes alike.
"""

import contextlib
import ctypes
import struct
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

import pyopencl as cl

from provenbench.model.profile import Activity
from provenbench.model.workload import Unavailable
from provenbench.worker.observation.patching import replaced_words
from provenbench.worker.profiling.timelines import DeviceTracer
from provenbench.worker.timing.clocks import Clock

_WORD = ctypes.sizeof(c_void_p)
_LOADER_OWNS_TABLE = int.from_bytes(b"OPENCL31")
"""The first entry of a driver's table under cl_khr_icd 2.0, where the loader may have its own."""


class _Command(NamedTuple):
    """An enqueueing function. Each ends in a count of events, those events, and the new event."""

    name: str
    arguments: int
    bytes_at: int | None = None
    """The place of the argument that gives a copy's size."""


_LAUNCH = _Command("", 9)
_COMMANDS = {  # by their places in the table, which `cl_icd.h` fixes
    48: _Command("ReadBuffer", 9, 4),
    49: _Command("WriteBuffer", 9, 4),
    50: _Command("CopyBuffer", 9, 5),
    51: _Command("ReadImage", 11),
    52: _Command("WriteImage", 11),
    53: _Command("CopyImage", 9),
    54: _Command("CopyImageToBuffer", 9),
    55: _Command("CopyBufferToImage", 9),
    59: _LAUNCH,
    86: _Command("ReadBufferRect", 14),
    87: _Command("WriteBufferRect", 14),
    88: _Command("CopyBufferRect", 13),
    102: _Command("FillBuffer", 9, 5),
    103: _Command("FillImage", 8),
}


class EventTracer(DeviceTracer):
    def __init__(self, clock: Clock, seconds: float, queue: cl.CommandQueue) -> None:
        super().__init__(clock, seconds)
        if clock.speed() is None:
            raise Unavailable(f"the device's clock cannot be true: {clock.fault}")
        self._queue = queue
        table, of_loader = struct.unpack("PP", ctypes.string_at(queue.int_ptr, 2 * _WORD))
        is_shared = c_uint64.from_address(table).value == _LOADER_OWNS_TABLE and of_loader
        tables = [table, of_loader] if is_shared else [table]
        self._relays = {
            start + place * _WORD: self._relay(command, function)
            for start in tables
            for place, command in _COMMANDS.items()
            if (function := c_void_p.from_address(start + place * _WORD).value)
        }
        self._patch = contextlib.ExitStack()
        self._seen: list[tuple[Activity, cl.Event]] = []
        self._timed_queues: dict[int, tuple[cl.CommandQueue, cl.CommandQueue]] = {}
        self._error: Exception | None = None

    def _begin(self) -> None:
        self._queue.finish()
        addresses = {at: ctypes.cast(r, c_void_p).value or 0 for at, r in self._relays.items()}
        self._patch.enter_context(replaced_words(addresses))

    def _end(self) -> list[Activity]:
        self._patch.close()
        if self._error:
            raise Unavailable(f"an OpenCL command could not be traced: {self._error}")
        seen, self._seen = self._seen, []
        for activity, event in seen:
            event.wait()
            activity["start_ns"], activity["end_ns"] = event.profile.start, event.profile.end
        return [activity for activity, _ in seen]

    def _relay(self, command: _Command, function: int) -> Any:
        """Make a function that stands in for a driver's. Every argument fits in a word."""
        prototype = ctypes.CFUNCTYPE(c_int, *[c_size_t] * command.arguments)

        def relay(*arguments: int) -> int:
            try:
                return self._enqueue(command, prototype(function), *arguments)
            except Exception as error:  # ctypes would swallow it, and return any status
                self._error = error
                return int(cl.status_code.OUT_OF_RESOURCES)

        return prototype(relay)

    def _enqueue(self, command: _Command, enqueue: Callable[..., int], *arguments: int) -> int:
        handle, *middle, wanted = arguments
        queue, timed = self._queues(handle)
        if timed is not queue:
            cl.enqueue_barrier(timed, wait_for=[cl.enqueue_marker(queue)])
            queue.flush()
        made = c_void_p.from_address(wanted) if wanted else c_void_p()
        if status := enqueue(timed.int_ptr, *middle, ctypes.addressof(made)):
            return status
        event = cl.Event.from_int_ptr(made.value or 0, retain=bool(wanted))
        if timed is not queue:
            timed.flush()
            cl.enqueue_barrier(queue, wait_for=[event])
        stream = list(self._timed_queues).index(handle)
        activity = Activity(kind="copy", name=command.name, stream=stream, start_ns=0, end_ns=0)
        if command is _LAUNCH:
            _describe_launch(activity, queue.device, *middle[:5])
        elif command.bytes_at:
            activity["bytes"] = arguments[command.bytes_at]
        self._seen.append((activity, event))
        return 0

    def _queues(self, handle: int) -> tuple[cl.CommandQueue, cl.CommandQueue]:
        """Return a queue, and the queue that runs its commands: a new one if it keeps no times."""
        if handle not in self._timed_queues:
            queue = timed = cl.CommandQueue.from_int_ptr(handle)
            if not queue.properties & (profiling := cl.command_queue_properties.PROFILING_ENABLE):
                timed = cl._cl.CommandQueue(queue.context, queue.device, profiling)
            self._timed_queues[handle] = queue, timed
        return self._timed_queues[handle]


def _describe_launch(
    activity: Activity, device: cl.Device, handle: int, rank: int, _: int, items: int, group: int
) -> None:
    kernel, sizes = cl.Kernel.from_int_ptr(handle), c_size_t * c_uint(rank).value
    activity["kind"], activity["name"] = "kernel", kernel.function_name
    local_bytes = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
    activity["grid"], activity["shared_bytes"] = list(sizes.from_address(items)), local_bytes
    if group:
        activity["block"] = list(sizes.from_address(group))
