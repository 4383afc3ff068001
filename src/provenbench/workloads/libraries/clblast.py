"""Calls CLBlast's C library, with its tuned parameters set."""

import functools
from collections.abc import Sequence
from ctypes import CDLL, byref, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import pyopencl as cl

from provenbench.model.workload import Skip
from provenbench.worker.discovery.software import file_of
from provenbench.workloads.libraries import CBLAS_CODES, CLBLAST_CODES
from provenbench.workloads.libraries.call import BlasCall, Launch, Tuned, checked
from provenbench.workloads.libraries.tracing import TracedRoutine

_ALLOCATION_FAILURE = -4
_MISSING_PRECISIONS = {-2044: "FP64", -2045: "FP16"}
_NAMES = {"axpybatched": "axpyBatched", "gemmbatched": "gemmBatched"}
_NAMES |= {"gemmstridedbatched": "gemmStridedBatched", "gemm": "gemmWithTempBuffer"}


class Routine(TracedRoutine):
    """A CLBlast call. GEMM's scratch buffer is allocated once, as in CLBlast's benchmark client."""

    def __init__(self, device: Any, call: BlasCall, tuned: Tuned) -> None:
        self._device, self._call, self._library = device, call, device.library("clblast")
        _override(self._library, device, CLBLAST_CODES[call.precision], tuned)
        in_database = not tuned and _in_database(self._library, device.queue.device)
        self.details = {
            "tuned": "here" if tuned else "database" if in_database else "no",
            "library": "own" if device.own_library("clblast") else "installed",
        }
        name = f"CLBlast{call.letter}{_NAMES.get(call.routine, call.routine)}"
        self._function = getattr(self._library, name)
        self._queue = byref(c_void_p(device.queue.int_ptr))
        # These two routines take an array of scalars and of offsets, with an entry for each member.
        takes_arrays = call.routine in ("axpybatched", "gemmbatched")
        self._settings = call.settings(CBLAS_CODES, c_size_t, call.batch if takes_arrays else None)
        self._layouts: dict[str, list[object]] = {}
        for name in call.operands:
            size = call.elements(name)
            offsets = (c_size_t * call.batch)(*range(0, call.batch * size, size))
            offset = offsets if takes_arrays else c_size_t(0)
            self._layouts[name] = [offset, c_size_t(call.strides[name])]
            if call.routine == "gemmstridedbatched":
                self._layouts[name].append(c_size_t(size))
        self._scratch: cl.Buffer | None = None

    @functools.cached_property
    def scratch_bytes(self) -> int:
        size = c_size_t()
        arguments = self._call.in_order(self._settings | self._layouts | {"alpha": [], "beta": []})
        query = getattr(self._library, f"CLBlast{self._call.letter}GemmTempBufferSize")
        _check(query(*arguments, self._queue, byref(size)))
        self._device.check_buffers([size.value])
        return size.value

    def allocate(self) -> None:
        if self._call.routine == "gemm":
            size_bytes = self.scratch_bytes or 1
            self._scratch = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, size_bytes)

    def bind(self, arrays: Sequence[Any]) -> Launch:
        call, arguments = self._call, self._settings
        for (name, layout), array in zip(self._layouts.items(), arrays, strict=True):
            arguments[name] = [c_void_p(array.data.int_ptr), *layout]
        count = [c_size_t(call.batch)] if "batched" in call.routine else []
        scratch = [c_void_p(self._scratch.int_ptr)] if self._scratch else []
        ordered = [*call.in_order(arguments), *count, self._queue, None, *scratch]
        return checked(self._function, [ordered], _check)


def _check(status: int) -> None:
    if status in _MISSING_PRECISIONS:
        raise Skip(f"the device has no {_MISSING_PRECISIONS[status]}")
    if status == _ALLOCATION_FAILURE:
        raise MemoryError("CLBlast could not allocate a buffer")
    if status:
        raise RuntimeError(f"CLBlast returned status {status}")


def _in_database(library: CDLL, device: Any) -> bool:
    """Search the library's file for the device's entry in CLBlast's tuning database.

    The C interface has no query for this.
    """
    amd = "cl_amd_device_attribute_query" in device.extensions
    name = (device.board_name_amd if amd else device.name).strip().removeprefix("pthread-")
    return _has_entry(file_of(library), name)


@functools.cache
def _has_entry(library: Path, name: str) -> bool:
    return name.encode()[:50].ljust(50) + b"\0" in library.read_bytes()


def _override(library: CDLL, device: Any, precision_code: int, tuned: Tuned) -> None:
    """Set the tuned parameters. This cannot be undone, so the process must run no later case."""
    kernels: dict[str, dict[str, int]] = {}
    for name, value in tuned.items():
        kernel, _, parameter = name.partition(".")
        if parameter:
            kernels.setdefault(kernel, {})[parameter] = int(value)
    if kernels:
        library.CLBlastClearCache()  # versions before 1.6 would reuse an untuned program
    for kernel, values in kernels.items():
        names = (c_char_p * len(values))(*(name.encode() for name in values))
        numbers = (c_size_t * len(values))(*values.values())
        handle = c_void_p(device.queue.device.int_ptr)
        arguments = handle, kernel.encode(), precision_code, c_size_t(len(values)), names, numbers
        if status := library.CLBlastOverrideParameters(*arguments):
            raise RuntimeError(f"CLBlast refused the parameters of {kernel}, with status {status}")
