"""Checksums and comparisons on the device, so that no output need travel to the host.

The device can only pass an output. The host judges any other, and gives the reason.
"""

import math
import os
import random
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.backends.kernels import FORMATS, MOST_GROUPS, Kernels, groups_for
from provenbench.worker.gate import accuracy, layouts
from provenbench.worker.gate.accuracy import Rule
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.references import Values

_FAULTY = "the device's own check is faulty, so nothing that it passes can be trusted: "


def device_checks(backend: Backend) -> "DeviceChecks | None":
    """Return the checks of a GPU that can build them. `PROVENBENCH_GATE` overrides the choice."""
    place = os.environ.get("PROVENBENCH_GATE", "").lower()
    if place not in ("", "host", "device"):
        raise ValueError(f"PROVENBENCH_GATE is `{place}`; say `host` or `device`")
    if place == "host" or (backend.on_host and not place):
        return None
    kernels = backend.kernels(Path(__file__).with_name("checks"))
    return DeviceChecks(backend, kernels) if kernels else None


def spare_bytes(backend: Backend) -> float:
    """Return the size of the largest array that the gate may keep on a device for itself."""
    limits = getattr(backend, "info", {})
    largest, total = (limits.get(n, math.inf) for n in ("max_allocation_bytes", "memory_bytes"))
    return float(min(largest, total / 8))


class DeviceChecks:
    def __init__(self, backend: Backend, kernels: Kernels) -> None:
        self._backend, self._kernels = backend, kernels
        self._results = backend.allocate(np.empty(4 * MOST_GROUPS))
        self._stamp = random.Random().getrandbits(30)
        self.has_fp64 = kernels.has_fp64

    def checksum(self, array: Any) -> bytes:
        """Return a hash of an array's bits. A change to any one word changes it."""
        array = self._backend.dense(array)
        rows = self._rows("checksum", array.nbytes // 16, 2, "u8", array, np.uint64(array.nbytes))
        return rows[:, 0].tobytes()

    def can_compare(self, got: Layout, want: Layout) -> bool:
        """Tell whether `compare` takes these types and orders, and the reference has room."""
        has_types = layouts.format_name(got.dtype) in FORMATS and want.dtype == np.float64
        has_order = got.is_c_order and want.is_c_order
        has_room = want.nbytes <= spare_bytes(self._backend)
        return self.has_fp64 and has_types and has_order and has_room

    def compare(self, got: Any, want: Values, rule: Rule) -> float | None:
        """Return the largest error as a share of the bound, or None unless the output passes."""
        layout, typical = self._backend.layout_of(got), self._rms(want)
        if not accuracy.is_moderate(typical):
            return None
        negligible = accuracy.REFERENCE_ROUNDING * typical
        limits = rule.bound, typical, rule.flushed(typical), rule.leading, negligible
        arrays = got, np.int32(FORMATS.index(layouts.format_name(layout.dtype))), want.device
        arguments = *arrays, np.uint64(layout.size), *map(np.float64, limits)
        rows = self._rows("compare", layout.size, 4, "f8", *arguments)
        share, error = rows[:, :2].max(axis=0)
        passes = rule.accepts(share, error, int(rows[:, 2].sum()), layout.size)
        return float(share) if passes else None

    def prove(self, got: Any, want: Values, rule: Rule) -> None:
        """Raise Wrong unless the checks catch errors that are planted in a copy of an output."""
        backend, rng = self._backend, random.Random()
        layout = backend.layout_of(got)
        copy = Values.copy_of(backend, got, on_device=True).device
        before, size = self.checksum(copy), layouts.stored_bytes(layout.dtype)
        for index in rng.randrange(layout.size), layout.size - 1:
            right = backend.read_bytes(copy, index * size, size)
            flipped = right.copy()
            flipped[0] ^= 1
            backend.write_bytes(copy, index * size, flipped)
            if self.checksum(copy) == before:
                raise Wrong(f"{_FAULTY}its checksum missed a planted error")
            if self.can_compare(layout, want.layout):
                backend.write_bytes(copy, index * size, self._beyond(want, index, rule, layout))
                if self.compare(copy, want, rule) is not None:
                    raise Wrong(f"{_FAULTY}its comparison missed a planted error")
            backend.write_bytes(copy, index * size, right)

    def _beyond(self, want: Values, index: int, rule: Rule, got: Layout) -> NDArray[np.uint8]:
        """Return the bytes of a value that misses an element by about twice its bound."""
        right = float(self._backend.read_bytes(want.device, 8 * index, 8).view(np.float64)[0])
        typical, (eps, tiny, _) = self._rms(want), layouts.float_limits(got.dtype)
        error = 2 * (rule.bound + eps) * max(abs(right), typical, tiny) + 2 * rule.flushed(typical)
        return layouts.encoded_float(right + error, got.dtype)

    def _rms(self, want: Values) -> float:
        size = want.layout.size
        rows = self._rows("squares", size, 2, "f8", want.device, np.uint64(size))
        with np.errstate(all="ignore"):
            return math.sqrt(rows[:, 0].sum() / size)

    def _rows(self, name: str, items: int, width: int, dtype: str, *given: Any) -> NDArray[Any]:
        """Run a kernel, and return the row that each work-group left."""
        groups = groups_for(items)
        self._stamp += 1
        self._kernels.launch(name, groups, *given, np.uint64(self._stamp), self._results)
        raw = self._backend.read_bytes(self._results, 0, 8 * width * groups)
        rows = raw.view(dtype).reshape(groups, width)
        if (rows[:, -1] != self._stamp).any():
            raise Wrong(f"{_FAULTY}its kernel `{name}` did not run")
        return rows
