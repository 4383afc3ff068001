"""The probes."""

from provenbench.model.axes import Axis, one_of

ARITHMETIC = (
    *("fp32", "fp64", "fp16", "int-multiply", "int-divide", "int-divide-constant", "int-modulo"),
    *("int-modulo-constant", "int-modulo-rewritten", "special-precise", "special-native"),
)
READING = ("global-bandwidth", "local-bandwidth")
TRANSFERS = ("host-to-device", "device-to-host", "launch-latency")

AXES = {"probe": Axis(one_of(*ARITHMETIC, *READING, *TRANSFERS), "fp32")}
