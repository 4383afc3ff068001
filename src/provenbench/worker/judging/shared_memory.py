"""Blocks of a device's memory that the judge makes, and the candidates' processes open.

Each is an allocation of its own, so that nothing else of the judge's lies within reach.
"""

import ctypes
import fcntl
import functools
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
_MFD_ALLOW_SEALING, _F_ADD_SEALS, _F_SEAL_SEAL_AND_SHRINK = 2, 1033, 3


@functools.cache
def memory_file() -> int:
    """Return the descriptor of the file that holds a CPU's blocks. No process can shrink it."""
    create = ctypes.CDLL(None).memfd_create  # conda's `os` lacks it
    descriptor: int = create(b"provenbench", _MFD_ALLOW_SEALING)
    fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SEAL_AND_SHRINK)
    return descriptor


class Handle(NamedTuple):
    name: bytes | int
    """CUDA's handle, or the block's offset in `memory_file()`."""
    size_bytes: int


class Location(NamedTuple):
    handle: Handle
    start: int
    layout: Layout


class _CudaHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


class SharedMemory:
    """Allocates shared blocks, which last as long as the process."""

    def __init__(self, place: Any) -> None:
        self._place = place
        self._handles: dict[int, Handle] = {}

    def new_block(self, size_bytes: int) -> Any:
        """Return a tensor of bytes."""
        if self._place.type == "cpu":
            offset = math.ceil(os.fstat(memory_file()).st_size / _PAGE_BYTES) * _PAGE_BYTES
            os.ftruncate(memory_file(), offset + size_bytes)
            handle = Handle(offset, size_bytes)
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
    if isinstance(handle.name, int):
        block = mmap.mmap(memory_file(), handle.size_bytes, offset=handle.name)
        return torch.frombuffer(block, dtype=torch.uint8)
    name, lazy_peer_access = _CudaHandle.from_buffer_copy(handle.name), 1
    return _at(made("cuIpcOpenMemHandle_v2", name, lazy_peer_access), handle.size_bytes)


def _at(pointer: ctypes.c_void_p, size_bytes: int) -> Any:
    interface = {"shape": (size_bytes,), "typestr": "|u1", "data": (pointer.value, False)}
    exported = types.SimpleNamespace(__cuda_array_interface__=interface | {"version": 2})
    return torch.as_tensor(exported)
