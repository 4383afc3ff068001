"""Arrays with a guard band on each side, which shows a write out of bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import formats
from provenbench.worker.gate.layouts import LINE_BYTES, Layout

GUARD_BYTES = 4096
"""A multiple of every device's alignment."""
NewBlock = Callable[[int], Any]
"""Allocates so many bytes, in place of the back end."""
_rng = np.random.Generator(np.random.SFC64())


def block_bytes(layout: Layout) -> int:
    """Return the size of the block that holds an array and its bands.

    Code that takes a view for dense stays within it.
    """
    body = max(layout.span_bytes, layout.backward_bytes + layout.nbytes)
    return 2 * GUARD_BYTES + LINE_BYTES + layout.on_device(body)


class Guarded:
    """A new `array` of a layout, within a larger block. A view's gaps hold NaN, or −1."""

    def __init__(self, backend: Backend, layout: Layout, new_block: NewBlock | None = None) -> None:
        self._backend = backend
        self._bands: dict[str, tuple[int, np.ndarray[tuple[int], np.dtype[np.uint8]]]] = {}
        if backend.confines_writes:
            self.array = backend.allocate(layout.dense())
            return
        size = block_bytes(layout)
        self._block = new_block(size) if new_block else backend.allocate(np.empty(size, np.uint8))
        if not layout.is_dense:
            backend.fill(self._block, np.uint8(0xFF))
        lowest = GUARD_BYTES + backend.shift_bytes(self._block, layout)
        self.array = backend.view(self._block, lowest + layout.backward_bytes, layout)
        end = lowest + (layout.on_device(layout.span_bytes) if layout.size else 0)
        for side, start in ("before the start", lowest - GUARD_BYTES), ("past the end", end):
            # Random, so that a copy from another array's band shows. A float gets a size near 1,
            # so that a sum into it shows too, and a read that is masked later does no harm.
            band = _rng.integers(0, 256, GUARD_BYTES, np.uint8)
            if layout.dtype.kind in "fc":
                width = formats.limits_of(layout.dtype).bytes
                band[width - 1 :: width] = 0x3F
            self._bands[side] = start, band
        self.restore_bands()

    def restore_bands(self) -> None:
        for start, band in self._bands.values():
            self._backend.write_bytes(self._block, start, band)

    def check(self, subject: str) -> None:
        for side, (start, band) in self._bands.items():
            if changed := np.count_nonzero(
                self._backend.read_bytes(self._block, start, band.size) != band
            ):
                raise Wrong(f"it writes {side} of {subject}: {changed:,} bytes changed there")
