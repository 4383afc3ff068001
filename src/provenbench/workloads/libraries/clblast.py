"""Loads CLBlast, sets its tuned parameters, and turns its statuses into exceptions."""

import functools
from collections.abc import Mapping
from ctypes import CDLL, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from provenbench.model.workload import Skip
from provenbench.worker.discovery.software import file_of
from provenbench.workloads.libraries import CLBLAST_CODES

_ALLOCATION_FAILURE = -4
_LACKS = {-2044: "FP64", -2045: "FP16"}


def opened(device: Any, precision: str, tuned: Mapping[str, Any]) -> tuple[CDLL, dict[str, object]]:
    """Return the library with the tuned parameters set, and the row's details."""
    library = device.library("clblast")
    _override(library, device, CLBLAST_CODES[precision], tuned)
    tuning = "here" if tuned else "database" if _in_database(library, device.queue.device) else "no"
    origin = "own" if device.own_library("clblast") else "installed"
    return library, {"tuned": tuning, "library": origin}


def check(status: int) -> None:
    if status in _LACKS:
        raise Skip(f"the device has no {_LACKS[status]}")
    if status == _ALLOCATION_FAILURE:
        raise MemoryError("CLBlast could not allocate a buffer")
    if status:
        raise RuntimeError(f"CLBlast returned status {status}")


def _in_database(library: CDLL, device: Any) -> bool:
    """Search the binary for the device's entry in its database: the C interface does not say."""
    amd = "cl_amd_device_attribute_query" in device.extensions
    name = (device.board_name_amd if amd else device.name).strip().removeprefix("pthread-")
    return _has_entry(file_of(library), name)


@functools.cache
def _has_entry(library: Path, name: str) -> bool:
    return name.encode()[:50].ljust(50) + b"\0" in library.read_bytes()


def _override(library: CDLL, device: Any, bits: int, tuned: Mapping[str, Any]) -> None:
    """Set tuned parameters. They cannot be undone, so this is the process's last case."""
    kernels: dict[str, dict[str, int]] = {}
    for name, value in tuned.items():
        kernel, _, parameter = name.partition(".")
        if parameter:
            kernels.setdefault(kernel, {})[parameter] = value
    if kernels:
        library.CLBlastClearCache()  # versions before 1.6 would reuse an untuned program
    for kernel, values in kernels.items():
        names = (c_char_p * len(values))(*(name.encode() for name in values))
        numbers = (c_size_t * len(values))(*values.values())
        handle = c_void_p(device.queue.device.int_ptr)
        if status := library.CLBlastOverrideParameters(
            handle, kernel.encode(), bits, c_size_t(len(values)), names, numbers
        ):
            raise RuntimeError(f"CLBlast refused the parameters of {kernel}, with status {status}")
