"""A fixed piece of work, timed between rounds. It shows how the machine drifts between sweeps."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

_EVERY_S = 0.5
_BLOCK = bytes(2**22)


class Control:
    """Hashing on several cores at once, since other work on any of them slows a parallel case."""

    def __init__(self) -> None:
        self._threads = min(8, len(os.sched_getaffinity(0)))
        self._pool = ThreadPoolExecutor(self._threads)
        self._due = 0.0

    def time_ms(self) -> float | None:
        """Time the work, unless that was just done: short commands must not pay in each round."""
        if time.monotonic() < self._due:
            return None
        began = time.perf_counter()
        list(self._pool.map(hashlib.blake2b, [_BLOCK] * self._threads))
        self._due = time.monotonic() + _EVERY_S
        return (time.perf_counter() - began) * 1e3
