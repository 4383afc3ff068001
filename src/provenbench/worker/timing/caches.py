"""Whether a case's data stays in the last-level cache between calls, and how to drive it out."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from provenbench.model.measurement import CacheState
from provenbench.worker.backends import Backend
from provenbench.worker.gate.device_checks import DeviceChecks


@functools.cache
def host_cache_bytes() -> int | None:
    """Return the size of the CPU's last-level cache, summed over its instances."""
    sizes = {}
    for folder in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*"):
        if (folder / "size").exists() and (folder / "shared_cpu_list").exists():
            level, size, cpus = (
                (folder / n).read_text() for n in ("level", "size", "shared_cpu_list")
            )
            sizes[int(level), cpus] = int(size.strip().removesuffix("K")) * 1024
    last = max((level for level, _ in sizes), default=None)
    return sum(size for (level, _), size in sizes.items() if level == last) or None


def bound_bytes(backend: Backend) -> int:
    """Return the size of the last-level cache or, if it is unknown, a size that no GPU's exceeds.

    The largest is the 256 MiB of AMD's MI300. The largest for its memory is about 1/100 of it.
    """
    memory_bytes: int = getattr(backend, "info", {}).get("memory_bytes", 2**34)
    return backend.cache_bytes or min(max(memory_bytes // 64, 2**26), 2**28)


def state(backend: Backend, touched_bytes: float, *, cold: bool) -> CacheState:
    share = touched_bytes / bound_bytes(backend)
    if not backend.cache_bytes:
        return "exceeds" if share >= 4 and not backend.on_host else "unknown"
    if cold:
        return "cold"
    return "fits" if share <= 1 else "partly" if share < 4 else "exceeds"


def evictor(backend: Backend, checks: DeviceChecks | None = None) -> Callable[[], object]:
    """Return a function that drives a case's data out of the cache."""
    filler = np.zeros(3 * bound_bytes(backend) // 4, np.int32)
    if backend.on_host:  # a plain fill of that size would bypass the cache
        return functools.partial(np.add, filler, 1, out=filler)
    backend.check_room([filler])
    on_device = backend.allocate(filler)
    if not checks:
        return functools.partial(backend.fill, on_device, np.int32(1))
    # Reading leaves clean lines. After a fill, the timed call would pay for writing them back.
    backend.write(on_device, np.arange(filler.size, dtype=np.int32))
    return functools.partial(checks.checksum, on_device)
