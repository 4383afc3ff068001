"""The facts about this machine and its processor, from /proc and /sys."""

import collections
import contextlib
import os
import platform
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from provenbench.files.digests import digest
from provenbench.model.facts import Allowance, Cpu, Disk, Machine
from provenbench.worker import cgroups

_ARM_MAKERS = {0x41: "Arm", 0x46: "Fujitsu", 0x4E: "NVIDIA", 0x51: "Qualcomm", 0x61: "Apple"}
_ARM_MAKERS |= {0x48: "HiSilicon", 0xC0: "Ampere"}
_ARM_PARTS = {
    0x41: {
        **{0xD03: "Cortex-A53", 0xD05: "Cortex-A55", 0xD07: "Cortex-A57", 0xD08: "Cortex-A72"},
        **{0xD0B: "Cortex-A76", 0xD41: "Cortex-A78", 0xD0C: "Neoverse-N1", 0xD49: "Neoverse-N2"},
        **{0xD40: "Neoverse-V1", 0xD4F: "Neoverse-V2"},
    },
    0x61: {
        **{0x22: "M1 Icestorm", 0x23: "M1 Firestorm", 0x32: "M2 Blizzard", 0x33: "M2 Avalanche"},
        **{0x24: "M1 Pro Icestorm", 0x25: "M1 Pro Firestorm"},
    },
}
# Cores of one type differ by a few percent in their boost frequency, and types by more than this.
_OTHER_TYPE_RATIO = 1.1
_DISPLAYS = {"WAYLAND_DISPLAY": "wayland", "DISPLAY": "x11"}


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
        "display_server": next((n for v, n in _DISPLAYS.items() if os.environ.get(v)), "none"),
    }


def boot_id() -> str | None:
    return read(Path("/proc/sys/kernel/random/boot_id"))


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


def read(path: Path) -> str | None:
    """Read a small file of /proc or /sys. Return None if it is missing or empty."""
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace").strip(" \n\0") or None
    return None


def cpu_facts(cpuinfo: str, usable: Collection[int], sys: Path = Path("/sys")) -> Cpu:
    """Describe the processor. `usable` numbers the CPUs that this process may run on."""
    cpus = _parse_cpuinfo(cpuinfo)
    cores = {n: (c.get("physical id"), c["core id"]) for n, c in cpus.items() if "core id" in c}
    threads = collections.Counter(cores.values())
    kinds: dict[int, str] = {}
    for kind, name in (("performance", "cpu_core"), ("efficiency", "cpu_atom")):
        kinds |= dict.fromkeys(_cpu_list(read(sys / "devices" / name / "cpus") or ""), kind)
    # Intel's hybrid cores share a model name, and differ only in sysfs or in threads per core.
    groups = collections.defaultdict(list)
    for number, cpu in cpus.items():
        per_core = threads[cores[number]] if number in cores else None
        groups[_cpu_name(cpu), kinds.get(number), per_core].append(number)

    folder = sys / "devices/system/cpu"
    first = next(iter(cpus.values()), {})
    governors = {read(folder / f"cpu{number}/cpufreq/scaling_governor") for number in usable}
    features = first.get("flags") or first.get("Features") or first.get("isa") or ""
    return {
        "model": " + ".join(dict.fromkeys(name for name, _, _ in groups)) or "unknown",
        "core_types": [
            {
                "name": name,
                "kind": kind,
                "threads_per_core": per_core,
                "max_mhz": max_mhz,
                "logical_cpus": len(numbers),
                "usable_cpus": len(set(numbers) & set(usable)),
            }
            for (name, kind, per_core), group in groups.items()
            for max_mhz, numbers in _by_frequency(group, folder).items()
        ],
        "logical_cpus": len(cpus),
        "physical_cores": len(threads) or None,
        "usable_cpus": len(usable),
        # A cloud's "AMD EPYC" can be any generation.
        "signature": "/".join(first[k] for k in ("cpu family", "model", "stepping") if k in first),
        "features": digest(sorted(features.split()))[:12],
        "microcode": first.get("microcode"),
        "governor": "+".join(sorted(filter(None, governors))) or None,
        "boost": _boost(folder),
        "nominal_mhz": _nominal_mhz(first, folder),
        "mitigations": {path.name: read(path) for path in sorted(folder.glob("vulnerabilities/*"))},
    }


def _by_frequency(numbers: Sequence[int], folder: Path) -> dict[int | None, list[int]]:
    """Group CPUs with similar maximum frequencies. Each group's key is its highest frequency."""
    texts = {n: read(folder / f"cpu{n}/cpufreq/cpuinfo_max_freq") or "" for n in numbers}
    max_mhz = {n: round(int(khz) / 1e3) for n, khz in texts.items() if khz.isdigit()}
    highest_of: dict[int | None, int] = {}
    previous = 0
    for mhz in sorted(set(max_mhz.values()), reverse=True):
        is_alike = 0 < previous <= mhz * _OTHER_TYPE_RATIO
        highest_of[mhz], previous = highest_of[previous] if is_alike else mhz, mhz
    parts = collections.defaultdict(list)
    for number in numbers:
        parts[highest_of.get(max_mhz.get(number))].append(number)
    return parts


def _boost(folder: Path) -> bool | None:
    if no_turbo := read(folder / "intel_pstate/no_turbo"):
        return no_turbo == "0"
    allowed = read(folder / "cpufreq/boost")
    return allowed == "1" if allowed else None


def _nominal_mhz(cpu: dict[str, str], folder: Path) -> int | None:
    """Read `cpu MHz` if it is constant. With cpufreq or APERF it is the present clock instead."""
    flags = cpu.get("flags", "").split()
    if "hypervisor" in flags and "aperfmperf" not in flags and not any(folder.glob("cpu0/cpufreq")):
        with contextlib.suppress(KeyError, ValueError):
            return round(float(cpu["cpu MHz"]))
    return None


def _parse_cpuinfo(cpuinfo: str) -> dict[int, dict[str, str]]:
    cpus: dict[int, dict[str, str]] = {}
    entry: dict[str, str] = {}
    for line in cpuinfo.splitlines():
        key, _, value = (part.strip() for part in line.partition(":"))
        if key == "processor" and value.isdigit():
            entry = cpus[int(value)] = {}
        elif key:
            entry[key] = value
        else:
            entry = {}  # what follows the last processor is about the board
    return cpus


def _cpu_name(cpu: dict[str, str]) -> str:
    if "CPU part" in cpu:
        maker, part = int(cpu.get("CPU implementer", "0"), 16), int(cpu["CPU part"], 16)
        known = _ARM_PARTS.get(maker, {}).get(part, f"part {cpu['CPU part']}")
        return f"{_ARM_MAKERS.get(maker, f'implementer {maker:#x}')} {known}"
    names = (cpu.get(key) for key in ("model name", "uarch", "cpu", "isa"))
    return " ".join(next(filter(None, names), "unknown").split())


def _cpu_list(text: str) -> list[int]:
    spans = [span.split("-") for span in text.split(",") if span]
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]
