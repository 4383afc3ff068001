"""Floating-point formats, including those that numpy lacks.

The host holds BF16 and FP8 values as float32, which is exact. The dtype's metadata names the format
in which the device stores them.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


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


def held(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array as the host holds it, which differs for the types of ml_dtypes."""
    return array.astype(dtype_of(array.dtype)) if array.dtype.name in _NARROW else array


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Tell whether a dtype stands for a format that numpy lacks."""
    return "format" in (dtype.metadata or ())


def name_of(dtype: np.dtype[Any]) -> str:
    return str(dtype.metadata["format"]) if dtype.metadata and is_narrow(dtype) else _name(dtype)


@functools.cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name  # numpy takes microseconds for this


def limits_of(dtype: np.dtype[Any]) -> FloatLimits:
    """Return the limits of a floating type, or of a complex type's parts."""
    if is_narrow(dtype):
        return _NARROW[name_of(dtype)]
    known = np.finfo(dtype)
    return FloatLimits(float(known.eps), float(known.tiny), known.dtype.itemsize)


def stored_bytes(dtype: np.dtype[Any]) -> int:
    """Return the size of an element on the device."""
    return limits_of(dtype).bytes if is_narrow(dtype) else dtype.itemsize


def encoded(value: float, dtype: np.dtype[Any]) -> NDArray[np.uint8]:
    """Return the bytes of a number in BF16, FP16, FP32 or FP64."""
    with np.errstate(over="ignore"):
        return np.array([value], dtype).view(np.uint8)[-stored_bytes(dtype) :]
