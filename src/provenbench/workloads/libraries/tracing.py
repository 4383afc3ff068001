"""Sees what an OpenCL library builds and launches in one call, and so which route it took.

For that call, the library's own table of imported functions points at ours.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import re
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

import pyopencl as cl

from provenbench.worker.discovery.software import file_of

_SIZES = ctypes.POINTER(c_size_t)
_Launch = ctypes.CFUNCTYPE(
    c_int, c_void_p, c_void_p, c_uint, c_void_p, _SIZES, _SIZES, c_uint, c_void_p, c_void_p
)
_Build = ctypes.CFUNCTYPE(c_int, c_void_p, c_uint, c_void_p, c_char_p, c_void_p, c_void_p)
_MOST_LAUNCHES = 16


class Trace:
    def __init__(self, device: Any, library: ctypes.CDLL) -> None:
        self._library, self._seen = library, device.seen

    @contextlib.contextmanager
    def watching(self, details: dict[str, object]) -> Iterator[None]:
        builds, launches = [], []

        def built(program: int, count: int, devices: int, options: bytes | None, *_: Any) -> None:
            builds.append({"file": None, "options": os.fsdecode(options or b"").split()})

        def launched(queue: int, kernel: int, rank: int, offset: int, *sizes: Any) -> None:
            name = self._name_of(kernel)
            items, group = (size[:rank] if size else None for size in sizes[:2])
            launches.append({"kernel": name, "items": items, "group": group})

        with (
            self._overheard("clBuildProgram", _Build, built),
            self._overheard("clEnqueueNDRangeKernel", _Launch, launched),
        ):
            yield
        self._seen |= {"builds": builds, "launches": launches[:_MOST_LAUNCHES]}
        if launches:
            details["route"] = "+".join(dict.fromkeys(str(launch["kernel"]) for launch in launches))

    def _name_of(self, kernel: int) -> str:
        name, asked = ctypes.create_string_buffer(1024), cl.kernel_info.FUNCTION_NAME
        self._library.clGetKernelInfo(c_void_p(kernel), asked, c_size_t(len(name)), name, None)
        return os.fsdecode(name.value)

    @contextlib.contextmanager
    def _overheard(self, name: str, kind: Any, listener: Callable[..., None]) -> Iterator[None]:
        """`listener` must not raise: the library would get a random status."""
        address = ctypes.cast(getattr(self._library, name, 0), c_void_p).value or -1

        def relay(*arguments: Any) -> int:
            listener(*arguments)
            return int(kind(address)(*arguments))

        ours, slots = kind(relay), _slots(file_of(self._library), address)
        for slot in slots:
            slot.value = ctypes.cast(ours, c_void_p).value
        try:
            yield
        finally:
            for slot in slots:
                slot.value = address


@functools.cache
def _slots(library: Path, address: int) -> list[c_void_p]:
    """The words of the library's data that hold `address`, made writable."""
    found, protect = [], ctypes.CDLL(None).mprotect
    mapping = rf"^(\w+)-(\w+) r.-p .* {re.escape(str(library))}$"
    for start, end in re.findall(mapping, Path("/proc/self/maps").read_text(), re.MULTILINE):
        data = ctypes.string_at(int(start, 16), int(end, 16) - int(start, 16))
        for match in re.finditer(re.escape(address.to_bytes(8, "little", signed=True)), data):
            at = int(start, 16) + match.start()
            page = c_void_p(at - at % mmap.PAGESIZE)
            if (
                address > 0
                and not at % 8
                and not protect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE)
            ):
                found.append(c_void_p.from_address(at))
    return found
