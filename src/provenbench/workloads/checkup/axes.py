"""The axis of `checkup`: which part of a device to check."""

from provenbench.model.axes import Axis, one_of
from provenbench.model.checkup import AXIS, ENDURANCE
from provenbench.workloads import Declaration, Point

MATRIX = tuple(f"matrix-{name}" for name in ("fp16", "bf16", "tf32", "fp64", "fp8", "int8"))
WEIGHTS = {ENDURANCE: 14, "fp32": 4, "fp64": 4, "integer": 3, "special": 3}
WEIGHTS |= dict.fromkeys(MATRIX, 3)
WEIGHTS |= {"memory": 6, "bandwidth": 2, "host-to-device": 2, "device-to-host": 2, "launch": 1}
"""The checks in their order. Each takes a part of the protocol's `seconds`, by its weight."""


def _points(stated: Point) -> list[Point]:
    return [stated] if AXIS in stated else [stated | {AXIS: name} for name in WEIGHTS]


DECLARATION = Declaration(
    {AXIS: Axis(one_of(*WEIGHTS))},
    _points,
    shared=("arrays.py", "gemm", "libraries", "matrix_units", "probes"),
    load_seconds=60,
)
