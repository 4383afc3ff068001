"""The two facts that a worker needs from NVML. Environments have no binding for it."""

import ctypes
import functools


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def driver_version() -> str | None:
    text, nvml = ctypes.create_string_buffer(80), _library()
    return None if not nvml or nvml.nvmlSystemGetDriverVersion(text, 80) else text.value.decode()


def used_bytes(pci: str | None) -> int | None:
    """Return the memory in use on the card at this address, if it is NVIDIA's."""
    card, total_free_used = ctypes.c_void_p(), (ctypes.c_ulonglong * 3)()
    if (
        not pci
        or not (nvml := _library())
        or nvml.nvmlDeviceGetHandleByPciBusId_v2(pci.encode(), ctypes.byref(card))
        or nvml.nvmlDeviceGetMemoryInfo(card, total_free_used)
    ):
        return None
    return int(total_free_used[2])
