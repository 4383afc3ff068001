"""Reads CUPTI's activity records: in this process, or as `cupti_injection.c` wrote them.

The records have had the same leading fields since CUDA 9, and only those are read.
"""

import contextlib
import ctypes
import functools
from ctypes import c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32
from ctypes import c_uint64 as u64
from pathlib import Path

from provenbench.model.profile import Activity, from_zero
from provenbench.model.workload import Unavailable

_MEMCPY, _MEMSET, _KERNEL, _PEER_MEMCPY = KINDS = 1, 2, 10, 22
_DIRECTIONS = ("", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
INJECTION = "libinjection.so"
MISSING = (
    "CUPTI, NVIDIA's library for tracing kernels, was not found. Install it beside provenbench: "
    "`pip install nvidia-cuda-cupti`, or `nvidia-cuda-cupti-cu12` for a driver before 580"
)


class _Kernel(ctypes.Structure):
    _fields_ = (
        *(("kind", c_uint32), ("configuration", c_uint8 * 2), ("registers", c_uint16)),
        *(("caching", c_uint32 * 2), ("start", u64), ("end", u64), ("completed", u64)),
        *(("device", c_uint32), ("context", c_uint32), ("stream", c_uint32)),
        *(("grid", c_int32 * 3), ("block", c_int32 * 3), ("shared_bytes", c_int32 * 2)),
        *(("local_bytes", c_uint32 * 2), ("correlation", c_uint32), ("grid_id", c_int64)),
        ("name", c_char_p),
    )


class _Copy(ctypes.Structure):
    """A memcpy's record. A memset's has its value in the place of `direction`."""

    _fields_ = (
        *(("kind", c_uint32), ("direction", c_uint8), ("memories", c_uint8 * 3), ("bytes", u64)),
        *(("start", u64), ("end", u64)),
        *(("device", c_uint32), ("context", c_uint32), ("stream", c_uint32)),
    )


def activity_at(address: int, ticks_per_ns: float = 1, name: bytes | None = None) -> Activity:
    """Read a record. A kernel's `name` is given if the record is from another process."""
    kind = c_uint32.from_address(address).value
    record = (_Kernel if kind == _KERNEL else _Copy).from_address(address)
    start_ns = record.start if ticks_per_ns == 1 else round(record.start / ticks_per_ns)
    activity = Activity(
        kind="kernel" if kind == _KERNEL else "copy",
        name="Memset",
        stream=record.stream,
        start_ns=start_ns,
        end_ns=start_ns + round((record.end - record.start) / ticks_per_ns),
    )
    if kind == _KERNEL:
        activity["name"], activity["registers"] = demangled(name or record.name), record.registers
        activity["grid"], activity["block"] = list(record.grid), list(record.block)
        activity["shared_bytes"] = sum(record.shared_bytes)  # static and dynamic
        return activity
    if kind != _MEMSET:
        activity["name"] = " ".join(["Memcpy", *_DIRECTIONS[record.direction :][:1]]).strip()
    activity["bytes"] = record.bytes
    return activity


@functools.cache
def demangled(symbol: bytes) -> str:
    """Return a C++ symbol as its source names it."""
    with contextlib.suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p
        if symbol.startswith(b"_Z"):  # or a kernel named `f` would read as the type `float`
            symbol = demangle(symbol, None, None, None) or symbol
    return symbol.decode(errors="replace")


def injection_source() -> list[str]:
    """Return the C compiler's arguments that name the injected library's source and constants."""
    constants = {"RECORD_BYTES": ctypes.sizeof(_Kernel), "NAME_OFFSET": _Kernel.name.offset}
    defined = {**constants, "KERNEL": _KERNEL, "KINDS": ",".join(map(str, KINDS))}
    source = Path(__file__).with_name("cupti_injection.c")
    return [str(source), *(f"-D{name}={value}" for name, value in defined.items())]


def injected_timeline(folder: Path) -> list[Activity]:
    """Read the files of a command's processes, or raise Unavailable. The timeline starts at 0."""
    timeline, size = [], ctypes.sizeof(_Kernel)
    for content in map(Path.read_bytes, folder.iterdir()):
        if not content.endswith(bytes(size + 1)):
            raise Unavailable(
                "CUPTI did not report to the end. A process must leave through `exit`, and CUPTI "
                "must be no newer than the driver's CUDA"
            )
        buffer, start = ctypes.create_string_buffer(content), 0
        while start < len(content):
            address, end = ctypes.addressof(buffer) + start, content.index(0, start + size)
            if c_uint32.from_address(address).value in KINDS:
                timeline.append(activity_at(address, name=content[start + size : end] or b"?"))
            start = end + 1
    if not timeline:
        raise Unavailable("it launched no CUDA kernel; `--profiler perf` shows its functions")
    return from_zero(timeline)
