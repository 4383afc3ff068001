"""Reads what sysfs knows about the card at a PCI address."""

import contextlib
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
_AMD = "0x1002"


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
