"""What a user can set on a card that changes its speed, from NVML or sysfs.

They are read on the host, since a target's environment may lack both.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

from provenbench.files.digests import digest
from provenbench.model.facts import Device, GpuSettings
from provenbench.worker.discovery import cards


def with_settings(device: Device) -> Device:
    settings = settings_of(device)
    return {**device, "settings": settings} if settings else device


def settings_of(device: Device) -> GpuSettings:
    """Read those settings of a card that its driver tells."""
    if device["type"] == "cpu" or not device["pci"]:
        return {}
    reader = _from_nvml if "nvidia" in device["vendor"].lower() else _from_sysfs
    found = {name: value for name, value in reader(device["pci"]) if value is not None}
    return cast(GpuSettings, found)


def _from_sysfs(pci: str) -> Iterator[tuple[str, int | str | None]]:
    # amdgpu's name, then Intel's
    limit_uw = cards.read(pci, "hwmon/*/power1_cap") or cards.read(pci, "hwmon/*/power1_max")
    if limit_uw.isdigit():
        yield "power limit", round(int(limit_uw) / 1e6)
    # i915's name, then xe's
    mhz = cards.read(pci, "drm/*/gt_max_freq_mhz") or cards.read(pci, "tile0/gt0/freq0/max_freq")
    if mhz.isdigit():
        yield "clock limit", int(mhz)
    yield "performance level", cards.read(pci, "power_dpm_force_performance_level") or None
    if table := cards.read(pci, "pp_od_clk_voltage"):
        yield "overdrive", digest(table)[:12]


def nvml_card(pci: str) -> Any:
    """Return NVML's handle of a card, or None if NVML or the card is not there."""
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByPciBusId(pci)
    return None


def _from_nvml(pci: str) -> Iterator[tuple[str, int | None]]:
    import pynvml as nvml

    if (card := nvml_card(pci)) is None:
        return

    def ask(name: str, *arguments: int) -> Any:
        # NVIDIA has deprecated some of these, so a later binding may lack them.
        with contextlib.suppress(nvml.NVMLError, AttributeError):
            return getattr(nvml, f"nvmlDeviceGet{name}")(card, *arguments)
        return None

    # The limit that the user set. The enforced one also follows a laptop's load, so it drifts.
    limit_mw = ask("PowerManagementLimit")
    yield "power limit", limit_mw and round(limit_mw / 1e3)
    yield "application clock", ask("ApplicationsClock", nvml.NVML_CLOCK_SM)
    yield "application memory clock", ask("ApplicationsClock", nvml.NVML_CLOCK_MEM)
    yield "clock offset", ask("GpcClkVfOffset")
    yield "memory clock offset", ask("MemClkVfOffset")
    yield "ECC", ask("CurrentEccMode")
