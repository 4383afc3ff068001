"""Derives inputs that a workload's author did not pick: other signs, scales and last bits.

The values are numpy's arrays or PyTorch's tensors.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from provenbench.worker.gate.arrays import library_of, on_host

_LEAST_ELEMENTS = 8
"""A smaller array is taken to hold settings, such as a range's two ends."""


class Variation(NamedTuple):
    """Multiplies values by a power of two, which rounds nothing. It may flip half their signs."""

    factor: float
    mixes_signs: bool = False

    @property
    def purpose(self) -> str:
        size = f"{abs(self.factor):g}" if abs(self.factor) >= 1 else f"1/{1 / abs(self.factor):g}"
        scaled = f" times {'−' if self.factor < 0 else ''}{size}"
        return f"on the inputs{scaled}{' with mixed signs' if self.mixes_signs else ''}, "

    @property
    def choices(self) -> list["Variation"]:
        """This variation, and then its scale alone, for a reference that needs unchanged signs."""
        choices = dict.fromkeys([self, Variation(abs(self.factor))])
        return [choice for choice in choices if choice != Variation(1)]

    def applied(self, values: Any) -> Any:
        if self.mixes_signs:
            library = library_of(values)
            # A value's own seventh bit decides, so zeros and symmetry stay.
            is_odd = library.floor(library.frexp(values)[0] * 128) % 2 == 1
            values = library.where(is_odd, -values, values)
        return values * self.factor


NEGATED_AND_SMALL, MIXED = Variation(-1 / 16), Variation(4, mixes_signs=True)


def is_structured(values: Any) -> bool:
    """Tell whether values are whole, sorted, normalised or positive definite.

    An operation may rely on such a structure, which a variation would destroy.
    """
    if math.prod(values.shape) < _LEAST_ELEMENTS:
        return True
    matrix = values[(0,) * (values.ndim - 2)] if values.ndim > 1 else values.reshape(1, -1)
    rows = on_host(matrix[:16, : 2**20]).astype(np.float64)  # the first rows are enough
    with np.errstate(all="ignore"):
        is_whole = is_whole_numbers(rows) and rows.size >= _LEAST_ELEMENTS
        steps = np.diff(rows if rows.shape[1] > 2 else rows.T)
        is_sorted = rows.size >= _LEAST_ELEMENTS and ((steps >= 0).all() or (steps <= 0).all())
        norms = (np.abs(rows).sum(axis=1), np.square(rows).sum(axis=1))
        is_normalised = any(np.allclose(norm, 1, atol=4e-3) for norm in norms)
    return bool(is_whole or is_sorted or is_normalised or _is_positive_definite(rows))


def is_whole_numbers(values: Any) -> bool:
    return bool(((values == values.round()) | (values != values)).all())


def _is_positive_definite(rows: NDArray[np.float64]) -> bool:
    square = rows[:, : len(rows)]
    if len(rows) < 2 or square.shape != square.T.shape or not np.isfinite(square).all():
        return False
    return bool(np.allclose(square, square.T, rtol=1e-4) and np.linalg.eigvalsh(square)[0] > 0)


def rounding_down(values: Any) -> Any:
    """Nudge values so that they all shrink when rounded to the next narrower type.

    On random values, rounding errors cancel along a sum of positive terms and hide in the bound.
    Here the bits that FP16, BF16 or TF32 would drop (FP32, for doubles) lie just under a half.
    Values that have no such bits, like zeros and indices, stay as they are.
    """
    dropped, library = {4: 13, 8: 29}.get(values.itemsize), library_of(values)
    if dropped is None:
        return values
    bits = values.view(library.int32 if values.itemsize == 4 else library.int64)
    low = bits & (2**dropped - 1)
    # The lowest bits stay random: equal ones would bias an honest sum's rounding too.
    biased = (bits - low) | (3 << (dropped - 3)) | (low >> 3)
    return library.where(low == 0, bits, biased).view(values.dtype)


ROUNDING_DOWN = "on inputs that need the full precision, "
