"""The precisions that an NVIDIA card has. A capability of 8.6 is given as 86."""

import os

from provenbench.model.workload import Skip


def require_ampere(feature: str, capability: int) -> None:
    if capability < 80:
        raise Skip(
            f"{feature} needs compute capability 8.0, and this card has {capability / 10:.1f}"
        )


def require_tf32(capability: int) -> None:
    """Skip the case where NVIDIA's libraries would silently compute in FP32 instead."""
    require_ampere("TF32", capability)
    if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        raise Skip("`NVIDIA_TF32_OVERRIDE=0` turns TF32 off")
