"""Reads a GPU's settings and sensors, from NVML or sysfs.

This runs on the host, since a target's environment may have neither. The few values that a worker
needs while it measures come from `cards`, because environments lack `pynvml`.
"""

import contextlib
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any, cast

from provenbench.files.digests import digest
from provenbench.model.errors import MachineFault
from provenbench.model.facts import Device, GpuReading, GpuSettings
from provenbench.worker.discovery import cards

# NVML's counters of the nanoseconds spent throttled, without idling and the user's own settings.
# NVML's throttle flags would not do: they show the present moment, when the card is idle again.
_POLICY_FIELDS = {74: "power cap", 75: "thermal"}
_EVENT_REASONS = ("thermal, in software", "thermal, in hardware", "power brake")
# The field id of the first event reason, by minimum driver version. NVIDIA renumbered these
# fields, and pynvml's constants follow pynvml's version, not the driver's.
_FIRST_EVENT_FIELD = {(580, 82): 269, (575,): 251}
_MIN_THROTTLE_S = 0.01
"""A twentieth of the default sampling time. A shorter throttle cannot move a median."""


def with_settings(device: Device) -> Device:
    settings = settings_of(device)
    return {**device, "settings": settings} if settings else device


def settings_of(device: Device) -> GpuSettings:
    """Read the settings that a user can change and that affect speed, if the driver has them."""
    if device["type"] == "cpu" or not device["pci"]:
        return {}
    reader = _from_nvml if "nvidia" in device["vendor"].lower() else _from_sysfs
    settings = {name: value for name, value in reader(device["pci"]) if value is not None}
    return cast(GpuSettings, settings)


def _from_sysfs(pci: str) -> Iterator[tuple[str, int | str | None]]:
    # amdgpu's file, then Intel's
    limit_uw = cards.read(pci, "hwmon/*/power1_cap") or cards.read(pci, "hwmon/*/power1_max")
    if limit_uw.isdigit():
        yield "power limit", round(int(limit_uw) / 1e6)
    # i915's file, then xe's
    mhz = cards.read(pci, "drm/*/gt_max_freq_mhz") or cards.read(pci, "tile0/gt0/freq0/max_freq")
    if mhz.isdigit():
        yield "clock limit", int(mhz)
    yield "performance level", cards.read(pci, "power_dpm_force_performance_level") or None
    if table := cards.read(pci, "pp_od_clk_voltage"):
        yield "overdrive", digest(table)[:12]


def _nvml_handle(pci: str) -> Any:
    """Return NVML's handle of a card, or None if NVML or the card is not there."""
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByPciBusId(pci)
    return None


def _query(card: Any, name: str, *arguments: int) -> Any:
    """Call `nvmlDeviceGet<name>`. Return None if the card, the driver or the binding lacks it."""
    import pynvml

    # NVIDIA has deprecated some of these functions, so a later binding may not have them.
    with contextlib.suppress(pynvml.NVMLError, AttributeError):
        return getattr(pynvml, f"nvmlDeviceGet{name}")(card, *arguments)
    return None


def _from_nvml(pci: str) -> Iterator[tuple[str, int | None]]:
    import pynvml as nvml

    if (card := _nvml_handle(pci)) is None:
        return
    # The limit that the user set. The enforced one also follows a laptop's load, so it drifts.
    limit_mw = _query(card, "PowerManagementLimit")
    yield "power limit", limit_mw and round(limit_mw / 1e3)
    yield "application clock", _query(card, "ApplicationsClock", nvml.NVML_CLOCK_SM)
    yield "application memory clock", _query(card, "ApplicationsClock", nvml.NVML_CLOCK_MEM)
    yield "clock offset", _query(card, "GpcClkVfOffset")
    yield "memory clock offset", _query(card, "MemClkVfOffset")
    yield "ECC", _query(card, "CurrentEccMode")


class Sensors:
    """A GPU's sensors. They are read before and after a case, never while it is timed."""

    def __init__(self, device: Device | None) -> None:
        self._device, self._card, self._pci = device, None, device["pci"] if device else None
        if device and "nvidia" in device["vendor"].lower() and device["pci"]:
            import pynvml

            self._nvml, self._card = pynvml, _nvml_handle(device["pci"])

    def begin(self) -> None:
        if self._card:
            self._began_s = time.monotonic()
            self._began_mj = _query(self._card, "TotalEnergyConsumption")
            self._began_ns = self._throttled_ns()
            self._others_bytes = cards.others_bytes(self._pci) or 0

    def end(self) -> GpuReading | None:
        """Read the sensors, with the energy and throttling since `begin`. Return None without NVML.

        Raise MachineFault if the card's settings have changed since the probe.
        """
        reading = self._reading() if self._card else None
        if self._device and (probed := self._device.get("settings")):
            _require_same(probed, settings_of(self._device))
        return reading

    def _reading(self) -> GpuReading:
        nvml, card = self._nvml, self._card
        throttled_s = {
            reason: (ns - self._began_ns[reason]) / 1e9
            for reason, ns in self._throttled_ns().items()
            if reason in self._began_ns
        }
        ended_mj = _query(card, "TotalEnergyConsumption")
        reasons = [reason for reason, s in throttled_s.items() if s >= _MIN_THROTTLE_S]
        if any(reason.startswith("thermal, ") for reason in reasons):  # a newer driver says which
            reasons = [reason for reason in reasons if reason != "thermal"]
        reading: GpuReading = {
            "clock_mhz": _query(card, "ClockInfo", nvml.NVML_CLOCK_SM),
            "max_clock_mhz": _query(card, "MaxClockInfo", nvml.NVML_CLOCK_SM),
            "memory_clock_mhz": _query(card, "ClockInfo", nvml.NVML_CLOCK_MEM),
            "temperature_c": _query(card, "Temperature", nvml.NVML_TEMPERATURE_GPU),
            "throttled": reasons if throttled_s else None,
            "throttled_s": {reason: round(throttled_s[reason], 3) for reason in reasons},
            "energy_j": (ended_mj - self._began_mj) / 1e3 if ended_mj and self._began_mj else None,
            "span_s": round(time.monotonic() - self._began_s, 3),
        }
        if others_bytes := max(self._others_bytes, cards.others_bytes(self._pci) or 0):
            reading["others_bytes"] = others_bytes
        return reading

    def _throttled_ns(self) -> dict[str, int]:
        """Read the counters that this driver has."""
        with contextlib.suppress(self._nvml.NVMLError):
            reasons = _throttle_fields(self._nvml.nvmlSystemGetDriverVersion())
            fields = self._nvml.nvmlDeviceGetFieldValues(self._card, list(reasons))
            return {reasons[f.fieldId]: f.value.ullVal for f in fields if not f.nvmlReturn}
        return {}


def _throttle_fields(driver: str) -> dict[int, str]:
    """Return the reason that each field counts, in a driver such as `580.82.07`."""
    version = tuple(map(int, re.findall(r"\d+", driver)))
    for min_version, first_field in _FIRST_EVENT_FIELD.items():
        if version >= min_version:
            return _POLICY_FIELDS | dict(enumerate(_EVENT_REASONS, first_field))
    return _POLICY_FIELDS


def _require_same(probed: Mapping[str, object], now: Mapping[str, object]) -> None:
    """Raise MachineFault if a setting changed. A sleeping card may report none, which is fine."""
    changes = [f"{n} {old} → {now[n]}" for n, old in probed.items() if now.get(n, old) != old]
    if changes:
        raise MachineFault(
            f"the card's settings changed during the sweep ({'; '.join(changes)}), so no result "
            "was stored; run it again"
        )
