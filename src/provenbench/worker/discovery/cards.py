"""What sysfs and NVML know of a card, and OpenCL and Vulkan do not: its settings and PCI domain."""

import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from provenbench.files.digests import digest
from provenbench.model.facts import Device, GpuSettings

PCI_DEVICES = Path("/sys/bus/pci/devices")
_AMD = "0x1002"
_SM_CLOCK, _MEMORY_CLOCK = 1, 2


def amd_address(bus: int, device: int, function: int) -> str:
    """Complete an address from AMD's driver, which has no domain, if only one card can be meant."""
    slot = f"{bus:02x}:{device:02x}"
    found = (path for path in PCI_DEVICES.glob(f"*:{slot}.*") if _read(path, "vendor") == _AMD)
    domains = {path.name.partition(":")[0] for path in found}
    return f"{domains.pop()}:{slot}.{function}" if len(domains) == 1 else f"{slot}.{function}"


def settings_of(device: Device) -> GpuSettings:
    """Read those settings of a card that its driver tells."""
    if device["type"] == "cpu" or not device["pci"]:
        return {}
    reader = _from_nvml if "nvidia" in device["vendor"].lower() else _from_sysfs
    found = {name: value for name, value in reader(device["pci"]) if value is not None}
    return cast(GpuSettings, found)


def _from_sysfs(pci: str) -> Iterator[tuple[str, int | str | None]]:
    card = PCI_DEVICES / pci
    # amdgpu's name, then Intel's
    limit_uw = _read(card, "hwmon/*/power1_cap") or _read(card, "hwmon/*/power1_max")
    if limit_uw.isdigit():
        yield "power limit", round(int(limit_uw) / 1e6)
    # i915's name, then xe's
    limit_mhz = _read(card, "drm/*/gt_max_freq_mhz") or _read(card, "tile0/gt0/freq0/max_freq")
    if limit_mhz.isdigit():
        yield "clock limit", int(limit_mhz)
    yield "performance level", _read(card, "power_dpm_force_performance_level") or None
    if table := _read(card, "pp_od_clk_voltage"):
        yield "overdrive", digest(table)[:12]


def _read(folder: Path, pattern: str) -> str:
    with contextlib.suppress(OSError, StopIteration):
        return next(folder.glob(pattern)).read_text(errors="replace").strip(" \n\0")
    return ""


def _from_nvml(pci: str) -> Iterator[tuple[str, int | None]]:
    """Ask NVML through ctypes, since a pinned environment has no binding for it."""
    try:
        nvml, card = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    except OSError:
        return
    if nvml.nvmlInit_v2():
        return

    def ask(name: str, *arguments: int, more_answers: int = 0) -> int | None:
        answers = [ctypes.c_int() for _ in range(1 + more_answers)]
        query = getattr(nvml, f"nvmlDeviceGet{name}", None)
        failed = query is None or query(card, *arguments, *map(ctypes.byref, answers))
        return None if failed else answers[0].value

    if not nvml.nvmlDeviceGetHandleByPciBusId_v2(pci.encode(), ctypes.byref(card)):
        # The limit that the user set. The enforced one also follows a laptop's load, so it drifts.
        limit_mw = ask("PowerManagementLimit")
        yield "power limit", limit_mw and round(limit_mw / 1e3)
        yield "application clock", ask("ApplicationsClock", _SM_CLOCK)
        yield "application memory clock", ask("ApplicationsClock", _MEMORY_CLOCK)
        yield "clock offset", ask("GpcClkVfOffset")
        yield "memory clock offset", ask("MemClkVfOffset")
        yield "ECC", ask("EccMode", more_answers=1)
    nvml.nvmlShutdown()
