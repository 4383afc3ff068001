"""Whether a case's data stays in the last-level cache between calls, and how to drive it out."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from provenbench.model.measurement import CacheState
from provenbench.worker.backends import Backend

_UNKNOWN_BYTES = 2**26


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


def state(backend: Backend, touched_bytes: float, *, cold: bool) -> CacheState:
    if cold or not backend.cache_bytes:
        return "cold" if cold else "unknown"
    share = touched_bytes / backend.cache_bytes
    return "fits" if share <= 1 else "partly" if share < 4 else "exceeds"


def evictor(backend: Backend) -> Callable[[], object]:
    """Return a function that drives a case's data out of the cache."""
    other = np.zeros(3 * (backend.cache_bytes or _UNKNOWN_BYTES) // 4, np.uint32)
    if backend.on_host:  # a plain fill of that size would bypass the cache
        return functools.partial(np.add, other, 1, out=other)
    return functools.partial(backend.fill, backend.allocate(other, output=False), np.uint32(1))
