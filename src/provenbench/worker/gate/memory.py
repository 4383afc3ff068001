"""Where a case's data fits: the host's memory, a GPU's memory, and the last-level cache."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from provenbench.model.measurement import CacheState
from provenbench.model.workload import Skip, Unavailable
from provenbench.worker.backends import Backend
from provenbench.worker.gate.device_checks import DeviceChecks

limit_bytes: int | None = None
"""The limit of the process's control group, which /proc/meminfo does not show."""


class HostMemory(NamedTuple):
    total_bytes: int
    free_bytes: int


def host_memory() -> HostMemory:
    kib = dict(re.findall(r"(\w+):\s*(\d+)", Path("/proc/meminfo").read_text()))
    total = min(int(kib["MemTotal"]) * 1024, limit_bytes or 2**63)
    return HostMemory(total, min(int(kib["MemAvailable"]) * 1024, total))


def check_host_room(operand_bytes: int) -> None:
    """Skip a case whose operands would not fit along with the gate's copies.

    Those are two trials, the workload's buffers, a read-back, the 64-bit reference and the
    comparison's temporaries.
    """
    need, (total, free) = 8 * operand_bytes, host_memory()
    if need > free:
        raise (Skip if need > total else Unavailable)(
            f"too little memory: checking it takes about {need / 2**30:,.1f} GiB, "
            f"and {free / 2**30:,.1f} GiB is free"
        )


class MemoryUse:
    """Adds up a workload's allocations. `bytes` is None if the back end cannot measure them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.bytes = None if backend.used_bytes() is None else 0

    def add(self, size_bytes: int) -> None:
        if self.bytes is not None:
            self.bytes += size_bytes

    @contextlib.contextmanager
    def keeping(self, less_bytes: int = 0) -> Iterator[None]:
        """Count what is still allocated after the block."""
        before = self._backend.used_bytes() or 0
        yield
        self.add(max(0, (self._backend.used_bytes() or 0) - before - less_bytes))

    @contextlib.contextmanager
    def peaking(self) -> Iterator[None]:
        """Count the most that is allocated during the block."""
        before = self._backend.used_bytes() or 0
        with self._backend.watching_peak() as peak_bytes:
            yield
            self.add(max(0, peak_bytes() - before))


@functools.cache
def host_cache_bytes() -> int | None:
    """Return the size of the CPU's last-level cache, summed over its instances."""
    sizes = {}
    for folder in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*"):
        if (folder / "size").exists() and (folder / "shared_cpu_list").exists():
            names = "level", "size", "shared_cpu_list"
            level, size, cpus = ((folder / name).read_text() for name in names)
            sizes[int(level), cpus] = int(size.strip().removesuffix("K")) * 1024
    last = max((level for level, _ in sizes), default=None)
    return sum(size for (level, _), size in sizes.items() if level == last) or None


def cache_bound_bytes(backend: Backend) -> int:
    """Return the size of the last-level cache or, if it is unknown, a size that no GPU's exceeds.

    The largest is the 256 MiB of AMD's MI300. The largest for its memory is about 1/100 of it.
    """
    memory_bytes: int = getattr(backend, "info", {}).get("memory_bytes", 2**34)
    return backend.cache_bytes or min(max(memory_bytes // 64, 2**26), 2**28)


def cache_state(backend: Backend, touched_bytes: float, *, cold: bool) -> CacheState:
    share = touched_bytes / cache_bound_bytes(backend)
    if not backend.cache_bytes:
        return "exceeds" if share >= 4 and not backend.on_host else "unknown"
    if cold:
        return "cold"
    return "fits" if share <= 1 else "partly" if share < 4 else "exceeds"


def evictor(backend: Backend, checks: DeviceChecks | None = None) -> Callable[[], object]:
    """Return a function that drives a case's data out of the cache."""
    filler = np.zeros(3 * cache_bound_bytes(backend) // 4, np.int32)
    if backend.on_host:  # a plain fill of that size would bypass the cache
        return functools.partial(np.add, filler, 1, out=filler)
    backend.check_room([filler])
    on_device = backend.allocate(filler)
    if not checks:
        return functools.partial(backend.fill, on_device, np.int32(1))
    # Reading leaves clean lines. After a fill, the timed call would pay for writing them back.
    backend.write(on_device, np.arange(filler.size, dtype=np.int32))
    return functools.partial(checks.checksum, on_device)
