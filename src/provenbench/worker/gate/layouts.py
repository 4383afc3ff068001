"""Where an array's elements lie in memory, and new host arrays that lie the same way."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

LINE_BYTES = 64


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    offset_bytes: int
    """The first element's address, modulo a cache line."""

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Layout":
        return cls(array.shape, array.dtype, array.strides, array.ctypes.data % LINE_BYTES)

    @property
    def steps(self) -> list[tuple[int, int]]:
        """The stride and length of each axis whose stride matters."""
        axes = zip(self.strides, self.shape, strict=True)
        return [(stride, n) for stride, n in axes if n > 1] if all(self.shape) else []

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def span_bytes(self) -> int:
        """The distance from the lowest byte to the highest."""
        return self.dtype.itemsize + sum(abs(stride) * (n - 1) for stride, n in self.steps)

    @property
    def touched_bytes(self) -> int:
        """About how much cache the elements take, with the gaps that share their lines."""
        nearest = min((abs(stride) for stride, _ in self.steps if stride), default=0)
        each = max(self.dtype.itemsize, min(nearest, LINE_BYTES))
        return min(self.span_bytes, math.prod(self.shape) * each)

    @property
    def may_overlap(self) -> bool:
        """Whether two elements may share memory, as in a broadcast or a sliding window."""
        extent = self.dtype.itemsize
        for stride, n in sorted((abs(stride), n) for stride, n in self.steps):
            if stride < extent:
                return True
            extent += stride * (n - 1)
        return False

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill one block forwards, with the axes in any order."""
        forwards = all(stride > 0 for stride, _ in self.steps)
        return not self.steps or (
            forwards and not self.may_overlap and self.span_bytes == self.nbytes
        )

    def empty(self) -> NDArray[Any]:
        """Return a new array that lies this way.

        Code that takes it for dense reads NaN or −1, and stays within the allocation.
        """
        before = sum(-stride * (n - 1) for stride, n in self.steps if stride < 0)
        block = np.empty(LINE_BYTES + max(self.span_bytes, before + self.nbytes), np.uint8)
        if not self.is_dense:
            block.fill(0xFF)
        first = before + (self.offset_bytes - block.ctypes.data - before) % LINE_BYTES
        return np.ndarray(self.shape, self.dtype, block.data, first, self.strides)
