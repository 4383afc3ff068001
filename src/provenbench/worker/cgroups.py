"""Reads the CPU quotas of this process's control groups, in cgroup v1 and v2."""

import contextlib
import functools
import re
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# cgroup v1 counts nanoseconds, and v2 microseconds.
_SECONDS_PER_UNIT = {"throttled_time": 1e-9, "throttled_usec": 1e-6}
_THROTTLED = re.compile(r"^(throttled_time|throttled_usec) (\d+)", re.MULTILINE)


def folders() -> list[Path]:
    """Return the folder of each of this process's cgroups, each followed by its ancestors."""
    paths = []
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path)
        paths += [ROOT / controllers / str(p).lstrip("/") for p in (group, *group.parents)]
    return paths


def cpu_quota(folder: Path) -> float | None:
    """Return how many CPUs' worth of time a group may use, or None if it has no quota."""
    in_v1 = _read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")
    quota, period = _read(folder / "cpu.max").split() or in_v1
    return int(quota) / int(period) if quota.isdigit() else None


def throttled_s() -> tuple[float, ...]:
    """Return how long each quota has kept tasks from running, summed over the CPUs."""
    matches = (_THROTTLED.search(_read(file)) for file in _throttling_files())
    return tuple(int(m[2]) * _SECONDS_PER_UNIT[m[1]] if m else 0.0 for m in matches)


@functools.cache
def _throttling_files() -> list[Path]:
    """Find the files that count throttled time. Groups with no quota are not worth reading."""
    groups = folders()
    with_quota = [folder / "cpu.stat" for folder in groups if cpu_quota(folder)]
    # If the kernel has this file, it also counts throttling by groups that a container hides.
    local = (folder / "cpu.stat.local" for folder in groups)
    return with_quota + [file for file in local if _THROTTLED.search(_read(file))][:1]


def _read(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text(errors="replace").strip()
    return ""
