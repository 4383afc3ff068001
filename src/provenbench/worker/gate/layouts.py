"""An array's floating-point format, and where its elements lie in memory.

numpy lacks BF16 and FP8, so the host holds such values as float32, which is exact. The dtype's
metadata names the format in which the device stores them.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LINE_BYTES, PAGE_BYTES = 64, 4096


class FloatLimits(NamedTuple):
    eps: float
    tiny: float
    """The smallest normal number."""
    bytes: int


_NARROW = {
    "bfloat16": FloatLimits(2**-7, 2**-126, 2),
    "float8_e4m3fn": FloatLimits(2**-3, 2**-6, 1),
    "float8_e5m2": FloatLimits(2**-2, 2**-14, 1),
}


def dtype_of(kind: Any) -> np.dtype[Any]:
    """Return the host's dtype for a type of numpy, PyTorch or ml_dtypes, or for its name."""
    name = getattr(kind, "__name__", str(kind)).removeprefix("torch.")
    if name in _NARROW:
        return np.dtype(np.float32, metadata={"format": name})
    return np.dtype(name if type(kind).__module__ == "torch" else kind)


def as_held(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array as the host holds it, which differs for the types of ml_dtypes."""
    return array.astype(dtype_of(array.dtype)) if array.dtype.name in _NARROW else array


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Tell whether a dtype stands for a format that numpy lacks."""
    return "format" in (dtype.metadata or ())


def format_name(dtype: np.dtype[Any]) -> str:
    return str(dtype.metadata["format"]) if dtype.metadata and is_narrow(dtype) else _name(dtype)


@functools.cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name  # numpy takes microseconds for this


def float_limits(dtype: np.dtype[Any]) -> FloatLimits:
    """Return the limits of a floating type, or of a complex type's parts."""
    if is_narrow(dtype):
        return _NARROW[format_name(dtype)]
    known = np.finfo(dtype)
    return FloatLimits(float(known.eps), float(known.tiny), known.dtype.itemsize)


def stored_bytes(dtype: np.dtype[Any]) -> int:
    """Return the size of an element on the device."""
    return float_limits(dtype).bytes if is_narrow(dtype) else dtype.itemsize


def encoded_float(value: float, dtype: np.dtype[Any]) -> NDArray[np.uint8]:
    """Return the bytes of a number in BF16, FP16, FP32 or FP64."""
    with np.errstate(over="ignore"):
        return np.array([value], dtype).view(np.uint8)[-stored_bytes(dtype) :]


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
        return self.shape, format_name(self.dtype), self.steps

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def on_device(self, host_bytes: int) -> int:
        return host_bytes * stored_bytes(self.dtype) // self.dtype.itemsize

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
        has_no_gaps = not self.may_overlap and self.span_bytes == self.nbytes
        return not self.steps or (forwards and has_no_gaps)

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
