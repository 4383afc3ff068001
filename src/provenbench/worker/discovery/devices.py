"""Lists the OpenCL devices that this process sees."""

import contextlib
import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

import pyopencl as cl

from provenbench.model.facts import Device
from provenbench.worker.discovery import cards

T = TypeVar("T")


def find() -> list[tuple[cl.Device, Device]]:
    by_handle: dict[int, tuple[cl.Device, Device]] = {}
    for platform_index, platform in enumerate(_or_none(cl.get_platforms) or []):
        for device_index, device in enumerate(_or_none(platform.get_devices) or []):
            # A driver that is registered twice lists the same handles twice.
            if device.int_ptr not in by_handle:
                facts = facts_of(platform, device)
                facts["platform_index"], facts["device_index"] = platform_index, device_index
                by_handle[device.int_ptr] = device, facts
    return list(by_handle.values())


@functools.cache
def loader() -> ctypes.CDLL:
    """Return the OpenCL library that pyopencl has loaded."""
    return ctypes.CDLL(cl._cl.__file__)


def last_level_bytes(device: cl.Device) -> int | None:
    """Return the size of a GPU's last-level cache, if its OpenCL driver is known to report it.

    Intel's driver does, but an integrated GPU may also use the CPU's cache. ROCm and NVIDIA report
    the first level, and Rusticl reports 0.
    """
    if device.platform.name.startswith("Intel") and not device.host_unified_memory:
        return device.global_mem_cache_size or None
    return None


def _or_none(query: Callable[[], T]) -> T | None:
    """Run a query, or return None: OpenCL reports an empty list or a missing fact as an error."""
    with contextlib.suppress(cl.Error):
        return query()
    return None


def facts_of(platform: cl.Platform, device: cl.Device) -> Device:
    kinds = {"gpu": cl.device_type.GPU, "cpu": cl.device_type.CPU}
    llvm = re.search(r"LLVM [\d.]+", f"{platform.version} {device.name}")
    language = device.opencl_c_version.strip()
    return {
        "platform": platform.name.strip(),
        "platform_version": platform.version.strip(),
        "vendor": device.vendor.strip(),
        "name": device.name.strip(),
        "type": next((name for name, bit in kinds.items() if device.type & bit), "accelerator"),
        "driver": device.driver_version.strip(),
        "opencl_version": device.version.strip(),
        "compiler": f"{llvm[0]}, {language}" if llvm else language,
        "pci": _or_none(lambda: _pci(device)),
        "compute_units": device.max_compute_units,
        "memory_bytes": device.global_mem_size,
        "max_allocation_bytes": device.max_mem_alloc_size,
        "fp64": "cl_khr_fp64" in device.extensions,
        "fp16": "cl_khr_fp16" in device.extensions,
    }


def _pci(device: Any) -> str | None:
    if "cl_khr_pci_bus_info" in device.extensions and (standard := _standard_pci(device)):
        return standard
    if "cl_nv_device_attribute_query" in device.extensions:
        domain, bus, slot = device.pci_domain_id_nv, device.pci_bus_id_nv, device.pci_slot_id_nv
        return f"{domain:04x}:{bus:02x}:{slot:02x}.0"
    if "cl_amd_device_attribute_query" in device.extensions and device.type & cl.device_type.GPU:
        topology = device.topology_amd
        return cards.amd_address(topology.bus & 255, topology.device, topology.function)
    return None


def _standard_pci(device: cl.Device) -> str | None:
    """Ask the library for `cl_khr_pci_bus_info`, a query that pyopencl lacks."""
    address = (ctypes.c_uint32 * 4)()
    pci_bus_info, size = 0x410F, ctypes.c_size_t(ctypes.sizeof(address))
    query = loader().clGetDeviceInfo
    failed = query(ctypes.c_void_p(device.int_ptr), pci_bus_info, size, address, None)
    return None if failed else f"{address[0]:04x}:{address[1]:02x}:{address[2]:02x}.{address[3]}"
