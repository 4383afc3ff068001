"""Reads what sysfs and NVML know about the card at a PCI address.

NVML is called through ctypes, since environments have no binding for it.
"""

import contextlib
import ctypes
import functools
import time
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
_AMD = "0x1002"
_UTILISATION_WINDOW_S = 1.2
"""NVML averages utilisation over up to a second, so it counts a process that has just ended."""
_EMPTY_BYTES = 2**24
_IDLE_PERCENT = 10


def amd_address(bus: int, device: int, function: int) -> str:
    """Add the PCI domain, which AMD's driver omits, if only one AMD card fits the address."""
    slot = f"{bus:02x}:{device:02x}"
    addresses = (path.name for path in PCI_DEVICES.glob(f"*:{slot}.*"))
    domains = {pci.partition(":")[0] for pci in addresses if read(pci, "vendor") == _AMD}
    return f"{domains.pop()}:{slot}.{function}" if len(domains) == 1 else f"{slot}.{function}"


def read(pci: str, pattern: str) -> str:
    """Return the text of the card's first file that matches `pattern`, or "" if there is none."""
    with contextlib.suppress(OSError, StopIteration):
        return next((PCI_DEVICES / pci).glob(pattern)).read_text(errors="replace").strip(" \n\0")
    return ""


@functools.cache
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def nvidia_driver_version() -> str | None:
    text, nvml = ctypes.create_string_buffer(80), _nvml()
    return None if not nvml or nvml.nvmlSystemGetDriverVersion(text, 80) else text.value.decode()


def _query(pci: str | None, function: str, *arguments: object) -> bool:
    """Call a function of NVML for the card at this address. Return False if NVML cannot."""
    card = ctypes.c_void_p()
    return bool(
        pci
        and (nvml := _nvml())
        and hasattr(nvml, function)
        and not nvml.nvmlDeviceGetHandleByPciBusId_v2(pci.encode(), ctypes.byref(card))
        and not getattr(nvml, function)(card, *arguments)
    )


def numbers(pci: str | None, function: str, *arguments: int, count: int = 1) -> list[int] | None:
    """Return the unsigned numbers that a function of NVML gives through its last parameters."""
    values = [ctypes.c_ulonglong() for _ in range(count)]
    is_known = _query(pci, function, *arguments, *map(ctypes.byref, values))
    return [value.value for value in values] if is_known else None


def _memory_bytes(pci: str | None, index: int) -> int | None:
    total_free_used = (ctypes.c_ulonglong * 3)()
    is_known = _query(pci, "nvmlDeviceGetMemoryInfo", total_free_used)
    return int(total_free_used[index]) if is_known else None


def free_bytes(pci: str | None) -> int | None:
    """Return the free memory of the card at this address, if it is NVIDIA's."""
    return _memory_bytes(pci, 1)


def used_bytes(pci: str | None) -> int | None:
    """Return the memory in use on the card at this address, if it is NVIDIA's."""
    return _memory_bytes(pci, 2)


def energy_mj(pci: str | None) -> int | None:
    """Return the energy that the card has used since its driver was loaded, if it is NVIDIA's."""
    counts = numbers(pci, "nvmlDeviceGetTotalEnergyConsumption")
    return counts[0] if counts else None


def others_bytes(pci: str | None) -> int | None:
    """Return the memory that processes hold on the card. Call this while provenbench holds none."""
    # The version, then the total, reserved, free and used bytes.
    memory = (ctypes.c_ulonglong * 5)(2 << 24 | 40)
    if not _query(pci, "nvmlDeviceGetMemoryInfo_v2", memory):
        return None
    return int(memory[4]) if memory[4] >= _EMPTY_BYTES else 0


def is_in_use(pci: str | None) -> bool:
    """Tell whether another program is using the card. Call this while provenbench is not.

    The card's list of processes would not do, since a container hides the processes outside it.
    """
    deadline, percents = time.monotonic() + _UTILISATION_WINDOW_S, (ctypes.c_uint * 2)()
    while True:
        if others_bytes(pci) == 0 or not _query(pci, "nvmlDeviceGetUtilizationRates", percents):
            return False
        if percents[0] < _IDLE_PERCENT or time.monotonic() > deadline:
            return bool(percents[0] >= _IDLE_PERCENT)
        time.sleep(0.02)
