"""Measures how much GPU memory a workload takes, without the gate's buffers."""

import contextlib
from collections.abc import Iterator

from provenbench.worker.backends import Backend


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
