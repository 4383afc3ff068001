"""Operations that work alike on numpy's arrays and on PyTorch's tensors, wherever those lie."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.precisions import ROUNDOFF


def library_of(array: Any) -> Any:
    """Return the module `numpy` or `torch`."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def is_floating(array: Any) -> bool:
    return "float" in str(array.dtype)


def as_real(array: Any) -> Any:
    """Return a complex array as pairs of real numbers, and any other array as it is."""
    if "complex" not in str(array.dtype):
        return array
    return library_of(array).stack([array.real, array.imag], -1)


def as_fp64(array: Any) -> Any:
    return array.astype(np.float64, copy=False) if library_of(array) is np else array.double()


def on_host(array: Any) -> NDArray[Any]:
    """Return the values in numpy. A floating tensor is widened, since numpy lacks BF16."""
    if library_of(array) is np:
        return np.asarray(array)
    return np.asarray((array.double() if is_floating(array) else array).cpu())


def pieces_of(flat: Any) -> Iterator[Any]:
    """Split a flat array, so that temporaries stay small. On a CPU they fit its cache."""
    step = 2**24 if getattr(flat, "is_cuda", False) else 2**16
    return (flat[start : start + step] for start in range(0, len(flat), step))


def changed(array: Any, change: Callable[[Any], Any]) -> Any:
    """Return a copy with the same type and order of axes, with a function applied to its values."""
    copy, is_fp8 = library_of(array).empty_like(array), "float8" in str(array.dtype)
    with np.errstate(over="ignore"):
        copy[...] = change(array.float() if is_fp8 else array)
    return copy


def change_in_place(tensor: Any, change: Callable[[Any], Any]) -> Any:
    """Apply a function to the elements of a tensor without gaps, if that is 16 bits or wider."""
    if tensor.is_floating_point() and tensor.element_size() > 1:
        for piece in pieces_of(tensor.as_strided([tensor.numel()], [1])):
            piece.copy_(change(piece))
    return tensor


def rounded_to(precision: str, values: Any) -> Any:
    """Return the nearest values that a narrower format has, as FP16 or FP32."""
    library = library_of(values)
    with np.errstate(over="ignore"):
        if precision == "fp16":
            return library.asarray(values, dtype=library.float16)
        single = library.asarray(values, dtype=library.float32)
        step = int(ROUNDOFF[precision] / ROUNDOFF["fp32"])
        bits = (single.view(library.int32) + step // 2) & -step
    return library.where(library.isnan(single), single, bits.view(library.float32))


def nudged(values: Any, step: float, seed: int) -> Any:
    """Move each value up or down by a share of its size. Whole numbers may be labels, and stay."""
    library = library_of(values)
    if library is np:
        signs = np.random.default_rng(seed).choice([-1, 1], values.shape)
    else:
        generator = library.Generator(values.device).manual_seed(seed)
        signs = library.empty_like(values).bernoulli_(0.5, generator=generator) * 2 - 1
    return library.where(values == values.round(), values, values + values * signs * step)
