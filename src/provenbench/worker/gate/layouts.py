"""Where an array's elements lie in memory."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.worker.gate import formats

LINE_BYTES = 64


@dataclass(frozen=True)
class Layout:
    """An array's shape, type and strides. Sizes are the host's; `on_device` converts them."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    offset_bytes: int = 0
    """The first element's address, modulo a cache line."""
    kind: type[NDArray[Any]] = np.ndarray

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> "Layout":
        offset_bytes = array.ctypes.data % LINE_BYTES
        return cls(array.shape, array.dtype, array.strides, offset_bytes, type(array))

    @property
    def form(self) -> tuple[object, ...]:
        """A key that is equal for arrays whose memory can be compared byte by byte."""
        return self.shape, formats.name_of(self.dtype), self.steps

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def on_device(self, host_bytes: int) -> int:
        return host_bytes * formats.stored_bytes(self.dtype) // self.dtype.itemsize

    @property
    def steps(self) -> list[tuple[int, int]]:
        """The stride and length of each axis whose stride matters."""
        axes = zip(self.strides, self.shape, strict=True)
        return [(stride, n) for stride, n in axes if n > 1] if all(self.shape) else []

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def span_bytes(self) -> int:
        """The distance from the lowest byte to the highest."""
        return self.dtype.itemsize + sum(abs(stride) * (n - 1) for stride, n in self.steps)

    @property
    def touched_bytes(self) -> int:
        """About how much cache the elements take, with the gaps that share their lines."""
        nearest = min((abs(stride) for stride, _ in self.steps if stride), default=0)
        each = max(self.dtype.itemsize, min(nearest, LINE_BYTES))
        return self.on_device(min(self.span_bytes, self.size * each))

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

    @property
    def is_c_order(self) -> bool:
        return self.is_dense and self.steps == sorted(self.steps, reverse=True)

    @property
    def backward_bytes(self) -> int:
        """How far the lowest element lies before the first."""
        return sum(-stride * (n - 1) for stride, n in self.steps if stride < 0)

    def dense(self) -> NDArray[Any]:
        """Return an unfilled host array with the axes in this order, and no gaps."""
        unread = np.lib.stride_tricks.as_strided(np.empty(1, self.dtype), self.shape, self.strides)
        return np.empty_like(unread, self.dtype)
