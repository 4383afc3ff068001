"""The buffers that a case's calls get, with guard bands that show a write out of bounds."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import formats
from provenbench.worker.gate.accuracy import same_bits
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.layouts import LINE_BYTES, Layout
from provenbench.worker.gate.trials import Trial

GUARD_BYTES = 4096
"""A multiple of every device's alignment."""
NewBlock = Callable[[int], Any]
"""A function that allocates a number of bytes, in place of the back end."""
_rng = np.random.Generator(np.random.SFC64())


def block_bytes(layout: Layout) -> int:
    """Return the size of the block that holds an array and its bands.

    The block is large enough for code that mistakes a strided view for a dense array.
    """
    body = max(layout.span_bytes, layout.backward_bytes + layout.nbytes)
    return 2 * GUARD_BYTES + LINE_BYTES + layout.on_device(body)


class Guarded:
    """An `array` between two guard bands. The gaps of a strided view hold NaN, or −1."""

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


class Operands:
    """The inputs, and the outputs that `run` fills. Compared functions share these buffers."""

    def __init__(
        self,
        backend: Backend,
        checks: DeviceChecks | None,
        first: Trial,
        outputs: Mapping[str, Layout],
        new_block: NewBlock | None = None,
    ) -> None:
        self._backend, self._checks = backend, checks
        self.may_change = set(outputs)
        """The operands that a call is free to write."""
        self.layouts = {**outputs, **first.layouts}
        for name, layout in self.layouts.items():
            backend.check_layout(name, layout)
        set_aside = [layout.dense() for layout in outputs.values()]
        backend.check_room([*(layout.dense() for layout in self.layouts.values()), *set_aside])
        self._guarded = {
            n: Guarded(backend, layout, new_block) for n, layout in self.layouts.items()
        }
        self.buffers: dict[str, object] = {name: g.array for name, g in self._guarded.items()}
        self._forms = _forms(first)
        self._checksums: dict[str, bytes] = {}
        self.trial = first

    def load(self, trial: Trial) -> None:
        """Rewrite the inputs in place, so that an answer kept for these buffers goes stale."""
        if _forms(trial) != self._forms:
            raise ValueError("`inputs` must give the same names, shapes and types each time")
        for name, values in trial.arrays.items():
            layout = self.layouts[name]
            if trial.layouts[name].steps != layout.steps and (
                layout.may_overlap or not trial.is_extra
            ):
                raise ValueError(f"`{name}` must have the same strides each time, {layout.strides}")
            values.store_in(self.buffers[name])
            if self._checks and name not in self.may_change:
                self._checksums[name] = self._checks.checksum(self.buffers[name])
        self.trial = trial

    def restore(self, name: str) -> None:
        """Rewrite an input that is updated in place."""
        values = self.trial.arrays[name]
        if self._checks:
            self._backend.copy(self.buffers[name], values.device)
        else:
            values.store_in(self.buffers[name])

    def repair(self) -> None:
        """Undo what a failed function did to the buffers."""
        for guarded in self._guarded.values():
            guarded.restore_bands()
        self.load(self.trial)

    def check(self) -> None:
        """Raise Wrong if an input or a guard band was written."""
        for name in self.trial.arrays:
            if name not in self.may_change and not self._is_unchanged(name):
                raise Wrong(f"the input `{name}` was changed, and is not an output")
        for name, guarded in self._guarded.items():
            guarded.check(f"`{name}`")

    def _is_unchanged(self, name: str) -> bool:
        if self._checks:
            return self._checks.checksum(self.buffers[name]) == self._checksums[name]
        before = self.trial.arrays[name].host
        after = np.empty_like(before)
        self._backend.read(self.buffers[name], after)
        return same_bits(after, before)


def _forms(trial: Trial) -> dict[str, tuple[object, ...]]:
    return {name: values.layout.form for name, values in trial.arrays.items()}
