"""Chooses a device by identity. It runs at the probe, and again in each measuring process."""

from collections.abc import Mapping, Sequence
from typing import Any

Device = Mapping[str, Any]

IDENTITY = ("platform", "name", "type", "driver", "compiler", "opencl_version", "pci")


def identity(device: Device | None) -> dict[str, Any] | None:
    """The facts that tell one device and driver from another, and do not drift."""
    if device is None:
        return None
    facts = {name: device[name] for name in IDENTITY}
    # A CPU driver reports a share of the machine's memory or its cores, which the key holds anyway.
    if device["type"] != "cpu":
        facts["compute_units"] = device["compute_units"]
        facts["memory_gib"] = round(device["memory_bytes"] / 2**30)
    return facts


def matches(selector: Mapping[str, str], device: Device) -> bool:
    def holds(field: str, wanted: str) -> bool:
        found = str(device["name" if field == "exact_name" else field] or "").casefold()
        if field in ("exact_name", "type"):
            return found == wanted.casefold()
        if field == "pci":  # lspci omits the domain, and nvidia-smi pads it to eight digits
            return found.endswith(wanted.casefold()[-12:])
        return wanted.casefold() in found

    return all(holds(field, wanted) for field, wanted in selector.items())


def chosen(selector: Mapping[str, str], devices: Sequence[Device]) -> list[Device]:
    """A card that has both is one device, known by its OpenCL name."""
    found = [device for device in devices if matches(selector, device)]
    return [device for device in found if device["platform"] != "Vulkan"] or found


def describe(device: Device) -> str:
    place = f", pci {device['pci']}" if device["pci"] else ""
    return (
        f"{device['name']} ({device['type']}, platform {device['platform']}, "
        f"driver {device['driver']}{place})"
    )


def listing(devices: Sequence[Device]) -> str:
    return "; ".join(map(describe, devices)) or "no OpenCL device or Vulkan adapter"


def changed(found: Sequence[Device]) -> str:
    return f"the device has changed since it was probed; now found: {listing(found)}"
