"""Keeps values outside an operator's domain from a GPU, where a failed check ends the context."""

from collections.abc import Sequence
from typing import Any

import torch

_ASSERTING = {"multinomial", "bernoulli", "poisson", "normal", "_assert_async"}
_SELECTING = {"argmax", "argmin", "argsort"}
"""These give indices that are in range for any values."""


def require_probabilities(function: Any, given: Sequence[Any]) -> None:
    """Raise ValueError where `binary_cross_entropy` would fail its check on the device."""
    if function is torch.nn.functional.binary_cross_entropy:
        for tensor in given[:2]:
            low, high = tensor.aminmax()
            if low < 0 or high > 1:
                raise ValueError("`binary_cross_entropy` got no probabilities")


class RefusingRisks(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Raises if a reference checks its values on the device, or turns them into indices."""

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        name = getattr(function, "__name__", "").removesuffix("_")
        if name in _ASSERTING:
            raise ValueError(f"`{name}` checks its values on the device")
        result = function(*given, **(named or {}))
        is_whole = torch.is_tensor(result) and "int" in str(result.dtype)
        if is_whole and name not in _SELECTING:
            tensors = filter(torch.is_tensor, given)
            if any(tensor.is_floating_point() or tensor.dtype == torch.bool for tensor in tensors):
                raise ValueError(f"`{name}` may give indices that are out of range")
        return result
