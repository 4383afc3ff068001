"""Chooses among a cluster node's identical cards, all of which a job with the whole node gets."""

from provenbench.model.facts import Device
from provenbench.study.config import Target, ThisMachine
from provenbench.worker.discovery import selection


def one_of_identical(target: Target, found: list[Device]) -> list[Device]:
    """Keep the lowest PCI address, if a Slurm target's matching cards differ only in that."""
    addresses = {device["pci"] for device in found} - {None}
    kinds = [{**(selection.identity(device) or {}), "pci": None} for device in found]
    if target.slurm and len(addresses) == len(found) and all(kind == kinds[0] for kind in kinds):
        return sorted(found, key=lambda device: device["pci"] or "")[:1]
    return found


def selector_of(target: Target, probed: Device | None) -> dict[str, str]:
    """Return the selector with which a measuring process finds the probed card again."""
    if isinstance(target, ThisMachine) and probed:
        own = {"platform": probed["platform"], "exact_name": probed["name"], "pci": probed["pci"]}
        return {name: value for name, value in own.items() if value}
    pci = probed["pci"] if target.slurm and probed else None
    return (target.selector or {}) | ({"pci": pci} if pci else {})
