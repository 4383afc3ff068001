"""`builtin-fma`: the built-in GEMM, kept to the routes that use plain multiply-adds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from provenbench.model.workload import Skip
from provenbench.workloads.gemm import builtin
from provenbench.workloads.gemm.route import Limits, Shape
from provenbench.workloads.gemm.routes import routes


def _limits_of(device: Any) -> Limits:
    return replace(builtin.limits_of(device.queue.device), capability=0, builds_hopper=False)


def candidates(device: Any, shape: Shape) -> Iterator[Mapping[str, Any]]:
    """List the settings that `tune` may try."""
    return (route.settings for route in routes(shape.upright, _limits_of(device)))


class Product(builtin.Product):
    """The built-in kernel as it would run on this device without matrix units."""

    def __init__(self, device: Any, shape: Shape, tuned: Mapping[str, Any]) -> None:
        if shape.precision == "tf32":
            raise Skip("TF32 is a mode of matrix units, which `builtin-fma` does not use")
        super().__init__(device, shape, tuned, _limits_of(device))
