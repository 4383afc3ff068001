"""Collects the wrong values of a check, and says where they were, in which bits and how often."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike, NDArray

from provenbench.workloads.matrix_units.hopper import capability_of

_MAX_UNITS, _MAX_EXAMPLES = 4096, 256
UNKNOWN_UNIT = _MAX_UNITS - 1
"""Stands for every compute unit of a device whose kernels cannot tell which unit runs them."""
_MAX_LISTED = 6
# The struct `FaultLog` of faults.h.
_LAYOUT = np.dtype(
    [
        *(("reports", "u4"), ("pinned_core", "u4")),
        *(("wrong", "u4", _MAX_UNITS), ("has_run", "u4", _MAX_UNITS)),
        ("examples", "u8", (_MAX_EXAMPLES, 4)),
    ]
)


class Example(NamedTuple):
    """One wrong value, as bits."""

    unit: int
    got: int
    expected: int
    place: int
    """The byte's offset, in a check of memory or of a transfer."""

    @property
    def lowest_wrong_bit(self) -> int:
        """A flipped bit stays the lowest wrong one through later additions, which carry upwards."""
        difference = self.got ^ self.expected
        return (difference & -difference).bit_length() - 1


class FaultLog:
    """The totals of a check. Kernels report into `buffer`, which `collect` reads."""

    def __init__(self, device: Any) -> None:
        self._queue, self._unit_name = device.queue, "core" if device.on_host else "compute unit"
        self.buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, _LAYOUT.itemsize)
        self.macros = {"MAX_UNITS": _MAX_UNITS, "MAX_EXAMPLES": _MAX_EXAMPLES}
        self.macros["UNKNOWN_UNIT"] = UNKNOWN_UNIT
        self.macros["CAPABILITY"] = capability_of(device.queue.device)
        self.checked = 0
        """How many values were compared with their right answers."""
        self.units_seen: set[int] = set()
        self.wrong: collections.Counter[int] = collections.Counter()
        """The wrong values, by compute unit."""
        self._examples: list[Example] = []
        self._clear(UNKNOWN_UNIT)

    def collect(self, next_core: int = UNKNOWN_UNIT) -> None:
        """Add the kernels' reports. Later reports are charged to `next_core`, if that is given."""
        cl.enqueue_copy(self._queue, logs := np.empty(1, _LAYOUT), self.buffer)
        log = logs[0]
        self.units_seen |= set(np.flatnonzero(log["has_run"]).tolist()) - {UNKNOWN_UNIT}
        self.wrong.update({int(u): int(log["wrong"][u]) for u in np.flatnonzero(log["wrong"])})
        self._examples += (Example(*row) for row in log["examples"][: log["reports"]].tolist())
        self._clear(next_core)

    def compare_on_host(self, got: NDArray[Any], expected: NDArray[Any]) -> None:
        """Check 32-bit words that were read back from the device."""
        self.checked += got.size
        if (wrong := np.flatnonzero(got != expected)).size:
            self.wrong[UNKNOWN_UNIT] += wrong.size
            for at in wrong[:_MAX_EXAMPLES].tolist():
                self._examples.append(
                    Example(UNKNOWN_UNIT, int(got[at]), int(expected[at]), 4 * at)
                )

    def frequency(self) -> str:
        total = self.wrong.total()
        verb, one_in = "was" if total == 1 else "were", max(1, round(self.checked / total))
        return f"{total:,} of {self.checked:,} checked values {verb} wrong (1 in {one_in:,})"

    def offsets(self) -> str:
        places = sorted(example.place for example in self._examples)
        return "at offset " + " to ".join(dict.fromkeys(map(hex, (places[0], places[-1]))))

    def units(self) -> str | None:
        units = [unit for unit, _ in self.wrong.most_common() if unit != UNKNOWN_UNIT]
        return f"on {self._unit_name}{'s' * (len(units) > 1)} {_listed(units)}" if units else None

    def bits(self, dtype: DTypeLike) -> str:
        """Name the wrong bits, with an example, and the range of floating-point values affected."""
        first, kind = self._examples[0], np.dtype(dtype)
        counts = collections.Counter(example.lowest_wrong_bit for example in self._examples)
        text = f"the lowest wrong bit is bit {_listed([n for n, _ in counts.most_common()], 'or')}"
        digits = 2 + 2 * kind.itemsize
        text += f", as in {first.got:#0{digits}x} for {first.expected:#0{digits}x}"
        if kind.kind == "f" and len(self._examples) > 1:
            expected = np.array([e.expected for e in self._examples], f"u{kind.itemsize}")
            sizes = np.abs(expected.view(kind))
            text += f"; the affected values are {sizes.min():.2g} to {sizes.max():.2g} in size"
        return text

    def _clear(self, pinned_core: int) -> None:
        logs = np.zeros(1, _LAYOUT)
        logs["pinned_core"] = pinned_core
        cl.enqueue_copy(self._queue, self.buffer, logs)


def _listed(numbers: Sequence[int], joint: str = "and") -> str:
    words = [*map(str, numbers)]
    if len(words) > _MAX_LISTED:
        words[_MAX_LISTED - 1 :] = [f"{len(words) - _MAX_LISTED + 1} more"]
    return f" {joint} ".join(filter(None, (", ".join(words[:-1]), words[-1])))
