"""One output of the reference in FP64, and how far another array lies from it.

An error is relative to the larger of an element's size and a scale, which is the output's RMS.
The arrays are numpy's or PyTorch's.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from provenbench.worker.gate import accuracy
from provenbench.worker.gate.arrays import (
    as_fp64,
    as_real,
    is_floating,
    library_of,
    on_host,
    pieces_of,
)


class Bound(NamedTuple):
    """The errors that an output may have."""

    worst: float
    mean: float
    lost: int
    """How many elements may lose their leading digits."""
    leading: float
    """The relative error up to which a value keeps its leading digits."""
    scale: float
    """An element that is smaller than this counts as this large."""
    is_half: bool
    """Whether the rounding that it allows is that of TF32, FP16 or BF16."""


class Errors(NamedTuple):
    """An output's errors, apart from those that are `beyond` the bound."""

    worst: float
    mean: float
    gain: float
    """The share by which the output as a whole is too large, by least squares."""
    beyond: int
    lost: int


def flat(array: Any) -> Any:
    return as_real(array).reshape(-1)


def non_finite_in(values: Any) -> int:
    library = library_of(values)
    if not is_floating(values):
        return 0
    return sum(int((~library.isfinite(as_fp64(piece))).sum()) for piece in pieces_of(values))


class Expected:
    def __init__(self, want: Any, tiny: float) -> None:
        """Values under `tiny` may be flushed to zero."""
        self.shape, self.want = tuple(as_real(want).shape), flat(want)
        self.size, self.is_floating = len(self.want), is_floating(self.want)
        self._library, self._tiny = library_of(want), tiny
        self.non_finite, self.rms = 0, 1.0
        if self.is_floating and self.size:
            self.want = as_fp64(self.want)
            if not math.isfinite(norm := self._norm()):
                self.non_finite = non_finite_in(self.want)
                norm = self._norm()
            self.rms = max(norm / math.sqrt(max(1, self.size - self.non_finite)), tiny)

    def errors(self, got: Any, bound: Bound) -> Errors:
        library, rows = self._library, []
        negligible = max(accuracy.REFERENCE_ROUNDING * bound.scale, self._tiny)
        for error, want in self._pieces(got):
            distance, size = abs(error), abs(want)
            lost = (distance > bound.leading * size) & (size > negligible)
            relative = distance / size.clip(min=bound.scale)
            is_within = relative <= bound.worst
            within = library.where(is_within, relative, 0)
            gain = (library.where(is_within, error, 0) * (want / bound.scale)).sum() / bound.scale
            counts = (marks.sum(dtype=library.float64) for marks in (~is_within, lost & is_within))
            rows.append(library.stack([within.max(), within.sum(), gain, *counts]))
        table = on_host(library.stack(rows)) if rows else np.zeros((1, 5))
        _, total, gain, beyond, lost = table.sum(axis=0)
        size = max(1, self.size)
        return Errors(float(table[:, 0].max()), total / size, gain / size, int(beyond), int(lost))

    def worst_error(self, got: Any) -> float:
        """Return the largest error, which is infinite for a wrong NaN."""
        errors = self.errors(got, Bound(math.inf, 0, 0, 1, self.rms, False))
        return math.inf if errors.beyond else errors.worst

    def beyond(self, got: Any, bound: Bound) -> Any:
        """Mark the elements whose error is not within the bound."""
        shares = (abs(e) / abs(want).clip(min=bound.scale) for e, want in self._pieces(got))
        return self._library.concatenate([~(share <= bound.worst) for share in shares])

    def describe(self, got: Any, bound: Bound) -> str:
        """Say how far off an output is, and where."""
        wrong, got = self.beyond(got, bound), flat(got)
        first = _first(wrong)
        if not self.is_floating:
            why = "must match exactly"
        elif non_finite_in(got) > self.non_finite:
            why = "is NaN or infinite, or was never written"
            first = _first(~self._library.isfinite(as_fp64(got)) & wrong)
        else:
            worst = self.errors(got, bound._replace(worst=math.inf)).worst
            why = f"is off by {worst / bound.worst:.3g} times the bound of {bound.worst:.2g}"
        place = list(map(int, np.unravel_index(first, self.shape)))
        count = sum(int(piece.sum()) for piece in pieces_of(wrong))
        return (
            f"{why}: {count:,} of {self.size:,} elements{_region(wrong.reshape(self.shape))}, "
            f"such as {place} = {got[first].item():.7g}, where the reference has "
            f"{self.want[first].item():.7g}"
        )

    def allowed(self, bound: Bound) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the lowest and highest value that passes, for a sample of the elements."""
        want = np.nan_to_num(
            as_fp64(on_host(self.want[:: self.size >> 16 | 1])), posinf=0, neginf=0
        )
        reach = bound.worst * abs(want).clip(min=bound.scale)
        return want - reach, want + reach

    def _finite(self, want: Any) -> Any:
        return self._library.where(self._library.isfinite(want), want, 0)

    def _norm(self) -> float:
        pieces = (self._finite(p) if self.non_finite else p for p in pieces_of(self.want))
        return math.hypot(*(math.sqrt(float((piece * piece).sum())) for piece in pieces))

    def _pieces(self, got: Any) -> Iterator[tuple[Any, Any]]:
        """Yield the errors and the finite expected values. A wrong NaN's error is NaN."""
        library = self._library
        for piece, want in zip(pieces_of(flat(got)), pieces_of(self.want), strict=True):
            if not self.is_floating:
                error = as_fp64(piece != want)
                yield error, library.zeros_like(error)
            elif self.non_finite:
                piece = as_fp64(piece)
                is_same = (piece == want) | (library.isnan(piece) & library.isnan(want))
                yield library.where(is_same, 0, piece - want), self._finite(want)
            else:
                yield as_fp64(piece) - want, want


def _first(marks: Any) -> int:
    return int(marks.view(library_of(marks).uint8).argmax())


def _region(wrong: Any) -> str:
    """Return the smallest slice that holds the marked elements, unless that is the whole."""
    spans = []
    for axis, length in enumerate(wrong.shape):
        along = on_host(wrong.reshape(math.prod(wrong.shape[:axis]), length, -1).any(2).any(0))
        start, rest = int(along.argmax()), int(along[::-1].argmax())
        spans.append(f"{start}:{length - rest}" if start or rest else ":")
    return "" if set(spans) <= {":"} else f", all within [{', '.join(spans)}]"
