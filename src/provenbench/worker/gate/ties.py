"""Indices among tied values. Such an index is right if it points to the right value."""

import contextlib
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from provenbench.worker.gate.arrays import on_host

Indices = NDArray[np.integer[Any]]
Rerun = Callable[[str, NDArray[np.float64]], Indices]
"""Returns the reference's output when one input has other values."""


class Source(NamedTuple):
    """An input that an output holds indices into."""

    values: NDArray[Any]
    axis: int

    def at(self, indices: Indices) -> NDArray[Any]:
        """Return the values that some indices point to. One out of range gives the nearest."""
        kept = indices if indices.ndim == self.values.ndim else np.expand_dims(indices, self.axis)
        inside = kept.astype(np.int64).clip(0, self.values.shape[self.axis] - 1)
        return np.take_along_axis(self.values, inside, self.axis).reshape(indices.shape)

    def tied(self, got: Indices, want: Indices) -> NDArray[np.bool_]:
        """Mark the indices that point to the same value as the reference's."""
        is_inside = (got >= 0) & (got < self.values.shape[self.axis])
        return np.asarray(is_inside & (self.at(got) == self.at(want)))


def source_of(want: Indices, inputs: Mapping[str, Any], rerun: Rerun) -> Source | None:
    """Find the input that an output indexes, by its values alone.

    The test is that reversing the input along an axis mirrors the indices. A mask of the same shape
    fails that test, although its values are tied everywhere.
    """
    for name, array in inputs.items():
        shape = tuple(array.shape)
        for axis in (a for a in reversed(range(len(shape))) if _fits(want, shape, a)):
            with contextlib.suppress(Exception):  # such as a reference that needs integers there
                source = Source(on_host(array), axis)
                untied = _without_ties(source.values.astype(np.float64))
                mirrored = shape[axis] - 1 - rerun(name, np.flip(untied, axis).copy())
                if np.array_equal(rerun(name, untied), mirrored):
                    return source
    return None


def repeats_an_index(got: Indices, want: Indices, source: Source | None) -> bool:
    """Tell whether a row has an index twice, although no row of the reference does."""
    axis = source.axis if source else -1
    has_rows = want.ndim == source.values.ndim if source else want.ndim > 1

    def has_repeats(indices: Indices) -> bool:
        return bool((np.diff(np.sort(indices, axis), axis=axis) == 0).any())

    return has_rows and has_repeats(got) and not has_repeats(want)


def _fits(want: Indices, shape: tuple[int, ...], axis: int) -> bool:
    """Tell whether an output has the shape and range of indices along an input's axis."""
    others = shape[:axis] + shape[axis + 1 :]
    forms = itertools.chain([want.shape], [want.shape[:axis] + want.shape[axis + 1 :]])
    has_shape = others in forms and want.ndim <= len(shape)
    return has_shape and shape[axis] > 1 and 0 <= want.min() <= want.max() < shape[axis]


def _without_ties(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move each value by less than the gap between two values of FP32."""
    finite = np.nan_to_num(values, posinf=2.0**130, neginf=-(2.0**130))
    least = np.abs(finite[finite != 0]).min(initial=1)
    jitter = np.random.default_rng(0).random(values.shape)
    return np.asarray(finite + 2**-26 * np.abs(finite).clip(min=least) * jitter)
