"""Loads cuBLAS, and turns its statuses into exceptions."""

import functools
from ctypes import CDLL, byref, c_int, c_void_p
from typing import Any

from provenbench.model.workload import Skip

_NOT_SUPPORTED = 15


def opened(device: Any) -> tuple[CDLL, c_void_p, dict[str, object]]:
    """Return the library, a handle on the device's stream, and the row's details."""
    library, version = device.library("cublas"), c_int()
    handle = _handle(library, device.stream.value)
    check(library.cublasGetVersion_v2(handle, byref(version)))
    return library, handle, {"cublas": version.value}


@functools.cache
def _handle(library: CDLL, stream: int) -> c_void_p:
    handle = c_void_p()
    check(library.cublasCreate_v2(byref(handle)))
    check(library.cublasSetStream_v2(handle, c_void_p(stream)))
    return handle


def check(status: int) -> None:
    if status == _NOT_SUPPORTED:
        raise Skip("cuBLAS does not support this on this card")
    if status:
        raise RuntimeError(f"cuBLAS returned status {status}")
