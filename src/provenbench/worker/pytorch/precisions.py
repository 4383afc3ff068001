"""Runs a reference or a model at another precision than it was written for."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from provenbench.model.precisions import TYPE_NAMES
from provenbench.worker.gate import arrays
from provenbench.worker.pytorch.domains import require_probabilities
from provenbench.worker.pytorch.operators import QuickDispatchMode, tensors_in

TORCH_TYPES = {precision: getattr(torch, name) for precision, name in TYPE_NAMES.items()}
_CASTS = {
    torch.Tensor.float: torch.float32,
    torch.Tensor.half: torch.float16,
    torch.Tensor.bfloat16: torch.bfloat16,
}
_emulated = contextvars.ContextVar[str | None]("emulated", default=None)


def is_castable(dtype: Any) -> bool:
    """Tell whether a type is floating and wider than FP8, whose rounding is part of the work."""
    return bool(dtype.is_floating_point and dtype.itemsize > 1)


def cast(tensor: Any, dtype: Any) -> Any:
    if tensor.is_complex() and dtype == torch.float64:
        return tensor.to(torch.complex128)
    return tensor.to(dtype) if is_castable(tensor.dtype) else tensor


def cast_model(model: Any, change: Callable[[Any], Any]) -> None:
    """Apply a function to a model's tensors, including those that are plain attributes."""
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = change(tensor.data)
    for module in model.modules():
        plain = {name: v for name, v in vars(module).items() if torch.is_tensor(v)}
        vars(module).update({name: change(tensor) for name, tensor in plain.items()})


def copied_at(precision: str | None, tensor: Any) -> Any:
    """Return a copy of a tensor in FP64, rounded to a narrower format, or unchanged for None."""
    copy = tensor.detach().clone()
    if precision == "fp64":
        return cast(copy, torch.float64)
    if precision:
        arrays.change_in_place(copy, functools.partial(arrays.rounded_to, precision))
    return copy


def current_precision() -> str | None:
    """Return the precision of the enclosing `computing_at`."""
    return _emulated.get()


@contextlib.contextmanager
def computing_at(precision: str | None) -> Iterator[None]:
    """Run a reference whose inputs came from `copied_at`. Its casts are left as they are."""
    token = _emulated.set(precision)
    is_rounded = precision not in (None, "fp64")
    try:
        with _Rounding(str(precision)) if is_rounded else contextlib.nullcontext():
            yield
    finally:
        _emulated.reset(token)


@contextlib.contextmanager
def widening_casts(dtypes: Collection[Any] = tuple(_CASTS.values())) -> Iterator[None]:
    """Answer every request for one of some floating types with FP64."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widening(dtypes):
            yield
    finally:
        torch.set_default_dtype(default)


class _Widening(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, dtypes: Collection[Any]) -> None:
        super().__init__()
        self._dtypes = dtypes

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        def wide(value: Any) -> Any:
            return (
                torch.float64 if isinstance(value, torch.dtype) and value in self._dtypes else value
            )

        require_probabilities(function, given)
        function = torch.Tensor.double if _CASTS.get(function) in self._dtypes else function
        return function(*map(wide, given), **{n: wide(v) for n, v in (named or {}).items()})


class Forgiving(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Lets a reference run on inputs of other types and values than it was written for.

    An operator that refuses mixed types, such as FP64 inputs and FP32 weights, gets the widest.
    """

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        require_probabilities(function, given)
        try:
            return function(*given, **(named or {}))
        except RuntimeError:
            dtypes = {t.dtype for t in tensors_in((given, named)) if is_castable(t.dtype)}
            if len(dtypes) < 2 or function.__name__.endswith("_") or "out" in (named or {}):
                raise  # an operator that works in place would change a copy
        widen = functools.partial(cast, dtype=functools.reduce(torch.promote_types, dtypes))
        given, named = pytree.tree_map_only(torch.Tensor, widen, (given, named or {}))
        return function(*given, **named)


class _Rounding(QuickDispatchMode):
    """Rounds each operator's result to a narrower format, on any device.

    That is how PyTorch computes in one: every kernel works in FP32, and rounds what it stores.
    """

    def __init__(self, precision: str) -> None:
        super().__init__()
        self._nearest = functools.partial(arrays.rounded_to, precision)

    def __torch_dispatch__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        result = function(*given, **(named or {}))
        for leaf in () if function.is_view else tensors_in(result):
            if is_castable(leaf.dtype):
                if leaf.is_contiguous():
                    arrays.change_in_place(leaf, self._nearest)
                elif all(leaf.stride()):
                    leaf.copy_(self._nearest(leaf))
        return result
