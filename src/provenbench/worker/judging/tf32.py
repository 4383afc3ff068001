"""PyTorch's switches that let it compute FP32 products in TF32, or on a CPU in BF16.

The declared precision sets them. A problem's own settings are undone, since they would make FP32
a false label for the reference and the baselines.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from provenbench.worker.gate.settings import TORCH_FP32_SWITCHES

_SWITCHES = TORCH_FP32_SWITCHES if hasattr(torch._C, "_get_fp32_precision_getter") else ()


def is_allowed(precision: str | None) -> bool:
    return precision in ("tf32", "fp16", "bf16")


def allow(allowed: bool) -> None:
    """Set every switch. PyTorch's default allows TF32 in convolutions."""
    for switch in _SWITCHES:
        torch._C._set_fp32_precision_setter(*switch, "none")
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def _state() -> list[object]:
    if _SWITCHES:
        return [torch._C._get_fp32_precision_getter(*switch) for switch in _SWITCHES]
    return [torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32]


@contextlib.contextmanager
def undoing_changes(allowed: bool) -> Iterator[None]:
    """Set the switches again if the block changes them."""
    before = _state()
    yield
    if _state() != before:
        allow(allowed)


class KeptOff(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Turns the switches off before each operator, for a model that sets them in `forward`."""

    def __init__(self) -> None:
        super().__init__()
        allow(False)
        self.was_turned_on = False

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        if any(value in ("tf32", "bf16", "high", "medium", True) for value in _state()):
            self.was_turned_on = True
            allow(False)
        return function(*given, **(named or {}))
