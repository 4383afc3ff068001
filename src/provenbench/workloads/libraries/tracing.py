"""Records what an OpenCL library builds and launches in one untimed call.

During that call, the library's import table points at functions here, which relay to OpenCL.
"""

import contextlib
import ctypes
import functools
import os
import re
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

import pyopencl as cl

from provenbench.worker.discovery.software import file_of
from provenbench.worker.observation.patching import replaced_words
from provenbench.workloads.libraries.call import Implementation, Launch

_SIZES = ctypes.POINTER(c_size_t)
_Launch = ctypes.CFUNCTYPE(
    c_int, c_void_p, c_void_p, c_uint, c_void_p, _SIZES, _SIZES, c_uint, c_void_p, c_void_p
)
_Build = ctypes.CFUNCTYPE(c_int, c_void_p, c_uint, c_void_p, c_char_p, c_void_p, c_void_p)
_MAX_LAUNCHES = 16


class TracedRoutine(Implementation):
    """A routine of an OpenCL library, whose first launch shows what the library does."""

    _device: Any
    _library: ctypes.CDLL
    details: dict[str, object]

    def launch_first(self, launch: Launch) -> None:
        """Add the call's builds and launches to the record, and its kernels' names to `details`."""
        library, builds, launches = self._library, [], []

        def built(program: int, count: int, devices: int, options: bytes | None, *_: Any) -> None:
            builds.append({"file": None, "options": os.fsdecode(options or b"").split()})

        def launched(queue: int, kernel: int, rank: int, offset: int, *sizes: Any) -> None:
            name, query = ctypes.create_string_buffer(1024), cl.kernel_info.FUNCTION_NAME
            library.clGetKernelInfo(c_void_p(kernel), query, c_size_t(len(name)), name, None)
            items, group = (size[:rank] if size else None for size in sizes[:2])
            launches.append({"kernel": os.fsdecode(name.value), "items": items, "group": group})

        with (
            _intercepted(library, "clBuildProgram", _Build, built),
            _intercepted(library, "clEnqueueNDRangeKernel", _Launch, launched),
        ):
            launch()
        self._device.seen |= {"builds": builds, "launches": launches[:_MAX_LAUNCHES]}
        if launches:
            names = dict.fromkeys(str(seen["kernel"]) for seen in launches)
            self.details["route"] = "+".join(names)


@contextlib.contextmanager
def _intercepted(
    library: ctypes.CDLL, name: str, prototype: Any, listener: Callable[..., None]
) -> Iterator[None]:
    """Show the library's calls of `name` to `listener`, which must not raise."""
    address = ctypes.cast(getattr(library, name, 0), c_void_p).value or 0

    def relay(*arguments: Any) -> int:
        listener(*arguments)  # an exception would give the library a random status
        return int(prototype(address)(*arguments))

    callback, slots = prototype(relay), _slots(file_of(library), address) if address else []
    with replaced_words(dict.fromkeys(slots, ctypes.cast(callback, c_void_p).value or 0)):
        yield


@functools.cache
def _slots(library: Path, address: int) -> list[int]:
    """Find the words of the library's data that hold `address`."""
    slots = []
    mapping = rf"(?m)^(\w+)-(\w+) r.-p .* {re.escape(str(library))}$"
    for start, end in re.findall(mapping, Path("/proc/self/maps").read_text()):
        data = ctypes.string_at(int(start, 16), int(end, 16) - int(start, 16))
        matches = re.finditer(re.escape(address.to_bytes(8, "little")), data)
        slots += [int(start, 16) + match.start() for match in matches if match.start() % 8 == 0]
    return slots
