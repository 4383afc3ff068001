"""Chooses a target's device by its selector, in the probe and again in each measuring process."""

import heapq
from collections.abc import Mapping, Sequence

from provenbench.model.facts import Device, DeviceIdentity


def identity(device: Device | None) -> DeviceIdentity | None:
    """Return the facts that distinguish devices, drivers and settings, and that never drift."""
    if device is None:
        return None
    facts = DeviceIdentity(
        platform=device["platform"],
        name=device["name"],
        type=device["type"],
        driver=device["driver"],
        compiler=device["compiler"],
        opencl_version=device["opencl_version"],
        pci=device["pci"],
    )
    # A CPU driver reports some share of the machine's memory and cores, which the key holds anyway.
    if device["type"] != "cpu":
        facts["compute_units"] = device["compute_units"]
        facts["memory_gib"] = round(device["memory_bytes"] / 2**30)
    return {**facts, **device.get("settings", {})}


def matches(selector: Mapping[str, str], device: Device) -> bool:
    def field_matches(field: str, wanted: str) -> bool:
        actual = str(device.get("name" if field == "exact_name" else field) or "").casefold()
        if field in ("exact_name", "type"):
            return actual == wanted.casefold()
        if field == "pci":  # lspci omits the domain, and nvidia-smi pads it to eight digits
            return actual.endswith(wanted.casefold()[-12:])
        return wanted.casefold() in actual

    return all(field_matches(field, wanted) for field, wanted in selector.items())


def chosen(selector: Mapping[str, str], devices: Sequence[Device]) -> list[Device]:
    """List the matching devices, preferring OpenCL's, so that a card with both APIs counts once."""
    matching = [device for device in devices if matches(selector, device)]
    return [device for device in matching if device["platform"] != "Vulkan"] or matching


def best(devices: Sequence[Device]) -> list[Device]:
    """Choose the GPU with the most memory, or else an OpenCL CPU. Return a list of at most one."""
    on_opencl = [device for device in devices if device["platform"] != "Vulkan"]
    candidates = chosen({"type": "gpu"}, devices) or on_opencl
    order = sorted(candidates, key=lambda d: (d["platform"], d["pci"] or "", d["name"]))
    return heapq.nlargest(1, order, key=lambda d: d["type"] == "gpu" and d["memory_bytes"] >> 30)


def describe(device: Device) -> str:
    place = f", pci {device['pci']}" if device["pci"] else ""
    facts = f"{device['type']}, platform {device['platform']}, driver {device['driver']}{place}"
    return f"{device['name']} ({facts})"


def listing(devices: Sequence[Device]) -> str:
    return "; ".join(map(describe, devices)) or "no OpenCL device or Vulkan adapter"


def changed(devices: Sequence[Device]) -> str:
    return f"the device has changed since it was probed; now found: {listing(devices)}"
