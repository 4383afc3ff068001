"""The axis of `probes`: which ceiling of a device to measure."""

from provenbench.model.axes import Axis, one_of
from provenbench.workloads import Declaration

ARITHMETIC = (
    *("fp32", "fp64", "fp16", "int-multiply", "int-divide", "int-divide-constant", "int-modulo"),
    *("int-modulo-constant", "int-modulo-rewritten", "special-precise", "special-native"),
)
MATRIX = ("matrix-fp16", "matrix-bf16", "matrix-tf32", "matrix-fp64")
READING = ("global-bandwidth", "local-bandwidth")
TRANSFERS = ("host-to-device", "device-to-host", "launch-latency")

AXES = {"probe": Axis(one_of(*ARITHMETIC, *MATRIX, *READING, *TRANSFERS), "fp32")}
DECLARATION = Declaration(AXES, shared=("matrix_units",))
