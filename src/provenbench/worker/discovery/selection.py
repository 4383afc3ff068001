"""Chooses a target's device by its selector, in the probe and again in each measuring process."""

from collections.abc import Mapping, Sequence

from provenbench.model.facts import Device, DeviceIdentity


def identity(device: Device | None) -> DeviceIdentity | None:
    """Keep the facts that tell devices, drivers and settings apart, and do not drift."""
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
    # A CPU driver reports a share of the machine's memory or its cores, which the key holds anyway.
    if device["type"] != "cpu":
        facts["compute_units"] = device["compute_units"]
        facts["memory_gib"] = round(device["memory_bytes"] / 2**30)
    return {**facts, **device.get("settings", {})}


def matches(selector: Mapping[str, str], device: Device) -> bool:
    def holds(field: str, wanted: str) -> bool:
        found = str(device.get("name" if field == "exact_name" else field) or "").casefold()
        if field in ("exact_name", "type"):
            return found == wanted.casefold()
        if field == "pci":  # lspci omits the domain, and nvidia-smi pads it to eight digits
            return found.endswith(wanted.casefold()[-12:])
        return wanted.casefold() in found

    return all(holds(field, wanted) for field, wanted in selector.items())


def chosen(selector: Mapping[str, str], devices: Sequence[Device]) -> list[Device]:
    """List the devices that match. OpenCL's hide Vulkan's, so that a card with both counts once."""
    found = [device for device in devices if matches(selector, device)]
    return [device for device in found if device["platform"] != "Vulkan"] or found


def best(devices: Sequence[Device]) -> list[Device]:
    """Choose the GPU with the most memory, or else OpenCL's CPU, or else nothing."""
    found = chosen({"type": "gpu"}, devices) or [d for d in devices if d["platform"] != "Vulkan"]
    order = sorted(found, key=lambda d: (d["platform"], d["pci"] or "", d["name"]))
    return (
        [max(order, key=lambda d: d["type"] == "gpu" and d["memory_bytes"] >> 30)] if found else []
    )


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
