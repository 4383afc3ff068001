"""The facts of the machine that this process runs on."""

import os
import platform
import re
from pathlib import Path

from provenbench.model.facts import Allowance, Disk, Machine
from provenbench.provenance.cpu import cpu_facts, read
from provenbench.worker import cgroups


def machine_facts(study: Path) -> Machine:
    dmi = Path("/sys/class/dmi/id")
    board = " ".join(filter(None, (read(dmi / "board_vendor"), read(dmi / "board_name"))))
    release = re.search(r'^PRETTY_NAME="?([^"\n]*)', read(Path("/etc/os-release")) or "", re.M)
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "cpu": cpu_facts(read(Path("/proc/cpuinfo")) or "", os.sched_getaffinity(0)),
        # Rounded: what the kernel keeps for itself varies from boot to boot.
        "memory_gib": round(memory_bytes / 2**30),
        "allowance": _allowance(),
        "board": board or read(Path("/sys/firmware/devicetree/base/model")),
        "firmware": read(dmi / "bios_version"),
        "disk": _disk(study),
        "os": release[1] if release else platform.system(),
        "libc": os.confstr("CS_GNU_LIBC_VERSION"),
        "kernel": platform.release(),
        "architecture": platform.machine(),
        "display_server": _display_server(),
    }


def boot_id() -> str | None:
    return read(Path("/proc/sys/kernel/random/boot_id"))


def _display_server() -> str:
    if os.environ.get("WAYLAND_DISPLAY"):
        return "wayland"
    return "x11" if os.environ.get("DISPLAY") else "none"


def _disk(folder: Path) -> Disk:
    number = folder.stat().st_dev
    block = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if (block / "partition").exists():
        block = block.parent
    file_systems = {}
    for line in (read(Path("/proc/self/mounts")) or "").splitlines():
        _, point, kind, *_ = line.split()
        file_systems[Path(point.replace(r"\040", " "))] = kind
    mount = next((path for path in (folder, *folder.parents) if path in file_systems), folder)
    return {"model": read(block / "device/model"), "file_system": file_systems.get(mount)}


def _allowance() -> Allowance:
    """Find the tightest limits of this process's control groups, in cgroup v1 or v2."""
    quotas, limits = [], []
    for folder in cgroups.folders():
        if quota := cgroups.cpu_quota(folder):
            quotas.append(quota)
        limit = read(folder / "memory.max") or read(folder / "memory.limit_in_bytes") or ""
        if limit.isdigit() and int(limit) < 2**60:
            limits.append(int(limit))
    return {"cpu_quota": min(quotas, default=None), "memory_limit_bytes": min(limits, default=None)}
