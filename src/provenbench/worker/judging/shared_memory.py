"""Blocks of a device's memory that the judge makes, and the candidates' processes open.

Each is an allocation of its own, so that nothing else of the judge's lies within reach.
"""

import ctypes
import math
import mmap
import os
import types
from typing import Any, NamedTuple

import torch

from provenbench.worker.backends.cuda_driver import driver_call, made
from provenbench.worker.gate.layouts import Layout

_PAGE_BYTES = 2**21
"""CUDA shares whole pages, with any other allocations that lie in them."""


class Handle(NamedTuple):
    name: bytes
    """CUDA's handle, or the path of a file in memory."""
    size_bytes: int


class Location(NamedTuple):
    """Where a tensor lies."""

    handle: Handle
    start: int
    layout: Layout


class _CudaHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


class SharedMemory:
    """Its blocks last as long as the process."""

    def __init__(self, place: Any) -> None:
        self._place = place
        self._handles: dict[int, Handle] = {}

    def new_block(self, size_bytes: int) -> Any:
        """Return a tensor of bytes."""
        if self._place.type == "cpu":
            descriptor = ctypes.CDLL(None).memfd_create(b"provenbench", 0)  # conda's `os` lacks it
            os.ftruncate(descriptor, size_bytes)
            handle = Handle(f"/proc/{os.getpid()}/fd/{descriptor}".encode(), size_bytes)
            block = opened(handle, self._place)
        else:
            pages = ctypes.c_size_t(math.ceil(size_bytes / _PAGE_BYTES) * _PAGE_BYTES)
            pointer, name = made("cuMemAlloc_v2", pages), _CudaHandle()
            driver_call("cuIpcGetMemHandle", ctypes.byref(name), pointer)
            handle, block = Handle(bytes(name), size_bytes), _at(pointer, size_bytes)
        self._handles[block.data_ptr()] = handle
        return block

    def locate(self, tensor: Any, layout: Layout) -> Location:
        handle = self._handles[tensor.untyped_storage().data_ptr()]
        return Location(handle, tensor.storage_offset() * tensor.element_size(), layout)


def opened(handle: Handle, place: Any) -> Any:
    """Return a block as a tensor of bytes. A process may open each only once."""
    if place.type == "cpu":
        with open(handle.name, "r+b") as file:  # noqa: PTH123
            return torch.frombuffer(mmap.mmap(file.fileno(), handle.size_bytes), dtype=torch.uint8)
    name, lazy_peer_access = _CudaHandle.from_buffer_copy(handle.name), 1
    return _at(made("cuIpcOpenMemHandle_v2", name, lazy_peer_access), handle.size_bytes)


def _at(pointer: ctypes.c_void_p, size_bytes: int) -> Any:
    interface = {"shape": (size_bytes,), "typestr": "|u1", "data": (pointer.value, False)}
    return torch.as_tensor(
        types.SimpleNamespace(__cuda_array_interface__=interface | {"version": 2})
    )
