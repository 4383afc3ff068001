"""PyTorch's switches that let it compute FP32 products in TF32, or on a CPU in BF16.

A reference must not use them unasked, since FP32 would then be a false label for its error.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from provenbench.worker.gate.settings import TORCH_FP32_SWITCHES, Settings, torch_settings

_SWITCHES = TORCH_FP32_SWITCHES if hasattr(torch._C, "_get_fp32_precision_getter") else ()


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


@contextlib.contextmanager
def turned_off() -> Iterator[None]:
    """Keep every switch off within the block, and then restore the user's settings."""
    before = Settings(torch_settings(torch))
    try:
        with Tf32KeptOff():
            yield
    finally:
        before.restore()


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
