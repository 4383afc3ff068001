"""An NVIDIA card, through the CUDA driver's API."""

import contextlib
import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from provenbench.model.facts import DeviceIdentity
from provenbench.model.workload import Skip, Unavailable
from provenbench.worker.backends import DeviceChanged

_OUT_OF_MEMORY = 2
NON_BLOCKING = 1
"""The flag of a stream that does not wait for the default stream."""
CLOCK_KHZ, L2_CACHE_BYTES, CAPABILITY = 13, 38, (75, 76)


@functools.cache
def driver() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Skip("NVIDIA's CUDA driver is not in this environment") from None
    if status := library.cuInit(0):
        raise Unavailable(f"NVIDIA's CUDA driver does not start (status {status})")
    return library


def driver_call(name: str, *arguments: Any) -> None:
    if status := getattr(driver(), name)(*arguments):
        error = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise error(f"{name} returned CUDA's status {status}")


def made(name: str, *arguments: Any) -> c_void_p:
    """Call a function whose first argument receives a handle, and return that."""
    handle = c_void_p()
    driver_call(name, byref(handle), *arguments)
    return handle


def attribute(card: int, number: int) -> int:
    value = c_int()
    driver_call("cuDeviceGetAttribute", byref(value), number, card)
    return value.value


def text_of(query: str, card: int) -> str:
    text = ctypes.create_string_buffer(256)
    driver_call(query, text, 256, card)
    return text.value.decode()


def card_at(pci: str) -> int:
    """Return CUDA's number for the card at an address."""
    card = c_int()
    if driver().cuDeviceGetByPCIBusId(byref(card), pci.encode()):
        raise DeviceChanged(f"CUDA sees no card at {pci}, where the probe found one")
    return card.value


def card_of(target: DeviceIdentity | None) -> int:
    """Return CUDA's number for a target's card, or skip the case."""
    if target is None or "NVIDIA" not in target["platform"] + target["name"] or not target["pci"]:
        raise Skip("it needs an NVIDIA GPU, and this target has none")
    return card_at(target["pci"])


def second_level_bytes(pci: str | None) -> int | None:
    """Return the size of the L2 cache, if the card at this address is NVIDIA's."""
    with contextlib.suppress(Skip, DeviceChanged):
        return attribute(card_at(pci or ""), L2_CACHE_BYTES) or None
    return None


def launch(kernel: c_void_p, groups: int, items: int, stream: Any, *arguments: bytes) -> None:
    pointers = (c_char_p * len(arguments))(*arguments)
    driver_call("cuLaunchKernel", kernel, groups, 1, 1, items, 1, 1, 0, stream, pointers, None)


def compiled(nvrtc: ctypes.CDLL, source: bytes, name: str, options: list[str]) -> bytes:
    """Compile CUDA C++ to a binary, which `cuModuleLoadData` takes."""
    program, size = c_void_p(), c_size_t()
    words = (c_char_p * len(options))(*(option.encode() for option in options))
    nvrtc.nvrtcCreateProgram(byref(program), source, name.encode(), 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, len(options), words)
    wanted = "ProgramLog" if failed else "CUBIN"
    getattr(nvrtc, f"nvrtcGet{wanted}Size")(program, byref(size))
    getattr(nvrtc, f"nvrtcGet{wanted}")(program, result := ctypes.create_string_buffer(size.value))
    if failed:
        raise RuntimeError(f"NVRTC failed: {result.value.decode(errors='replace')}")
    return result.raw
