"""Runs a model at another precision than it was written for.

PyTorch has switches that let it compute FP32 products in TF32, or on a CPU in BF16. The declared
precision sets them. A problem's own settings are undone, since they would make FP32 a false label
for the reference and the baselines.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from provenbench.worker.gate.settings import TORCH_FP32_SWITCHES

TORCH_TYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
}
ROUNDOFF = {"fp64": 2**-53, "fp32": 2**-24, "tf32": 2**-11, "fp16": 2**-11, "bf16": 2**-8}
_NARROWING = {torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16}

_SWITCHES = TORCH_FP32_SWITCHES if hasattr(torch._C, "_get_fp32_precision_getter") else ()


def cast(tensor: Any, dtype: Any) -> Any:
    if tensor.is_complex() and dtype == torch.float64:
        return tensor.to(torch.complex128)
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def cast_model(model: Any, change: Callable[[Any], Any]) -> None:
    """Apply a function to a model's tensors, including those that are plain attributes."""
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = change(tensor.data)
    for module in model.modules():
        plain = {name: v for name, v in vars(module).items() if torch.is_tensor(v)}
        vars(module).update({name: change(tensor) for name, tensor in plain.items()})


def pieces_of(values: Any) -> Any:
    """Split a flat tensor, so that temporaries stay small. On a CPU they fit its cache."""
    return values.split(2**24 if values.is_cuda else 2**16)


def change_in_place(tensor: Any, change: Callable[[Any], Any]) -> Any:
    """Apply a function to the elements of a floating tensor that has no gaps."""
    if tensor.is_floating_point():
        for piece in pieces_of(tensor.as_strided([tensor.numel()], [1])):
            piece.copy_(change(piece))
    return tensor


def outputs_at(precision: str, data_precision: str, model: Any, inputs: list[Any]) -> Any:
    """Call a model at `precision`. This may change the model and the inputs."""
    if precision == data_precision:
        return model(*inputs)
    change: Callable[[Any], Any]
    mode: contextlib.AbstractContextManager[object]
    if precision == "fp64":
        change, mode = functools.partial(cast, dtype=torch.float64), _widening()
    else:
        rounding = _Rounding(precision)
        change, mode = rounding.rounded, rounding
    cast_model(model, change)
    inputs[:] = pytree.tree_map_only(torch.Tensor, change, inputs)
    with mode:
        return model(*inputs)


class _Widening(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Answers every request for a floating type with FP64."""

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        def wide(value: Any) -> Any:
            is_floating = isinstance(value, torch.dtype) and value.is_floating_point
            return torch.float64 if is_floating else value

        if function is torch.nn.functional.binary_cross_entropy:
            # On a GPU its own check would end the context.
            low, high = given[0].aminmax()
            if low < 0 or high > 1:
                raise ValueError("`binary_cross_entropy` got no probabilities")
        function = torch.Tensor.double if function in _NARROWING else function
        return function(*map(wide, given), **{n: wide(v) for n, v in (named or {}).items()})


@contextlib.contextmanager
def _widening() -> Iterator[None]:
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widening():
            yield
    finally:
        torch.set_default_dtype(default)


class _Rounding(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Rounds each function's result to a narrower format, on any device.

    That is how PyTorch computes in one: every kernel works in FP32, and rounds what it stores.
    """

    def __init__(self, precision: str) -> None:
        super().__init__()
        self._precision = precision

    def rounded(self, tensor: Any) -> Any:
        return change_in_place(tensor.clone(), self._nearest)

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        result = function(*given, **(named or {}))
        for leaf in pytree.tree_leaves(result):
            if torch.is_tensor(leaf) and leaf.is_floating_point():
                if leaf.is_contiguous():
                    change_in_place(leaf, self._nearest)
                elif all(leaf.stride()):
                    leaf.copy_(self._nearest(leaf))
        return result

    def _nearest(self, values: Any) -> Any:
        if self._precision != "tf32":
            return values.to(TORCH_TYPES[self._precision])
        bits = values.float().view(torch.int32)
        return ((bits + 2**12) & -(2**13)).view(torch.float32)


def permits_tf32(precision: str | None) -> bool:
    return precision in ("tf32", "fp16", "bf16")


def allow_tf32(allowed: bool) -> None:
    """Set every switch. PyTorch's default allows TF32 in convolutions."""
    for switch in _SWITCHES:
        torch._C._set_fp32_precision_setter(*switch, "none")
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def _tf32_state() -> list[object]:
    if _SWITCHES:
        return [torch._C._get_fp32_precision_getter(*switch) for switch in _SWITCHES]
    return [torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32]


@contextlib.contextmanager
def keeping_tf32(allowed: bool) -> Iterator[None]:
    """Set the switches again if the block changes them."""
    before = _tf32_state()
    yield
    if _tf32_state() != before:
        allow_tf32(allowed)


class Tf32KeptOff(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Turns the switches off before each operator, for a model that sets them in `forward`."""

    def __init__(self) -> None:
        super().__init__()
        allow_tf32(False)
        self.was_turned_on = False

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        if any(value in ("tf32", "bf16", "high", "medium", True) for value in _tf32_state()):
            self.was_turned_on = True
            allow_tf32(False)
        return function(*given, **(named or {}))
