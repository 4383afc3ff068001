"""The built-in OpenCL GEMM. The timed call includes any packing and all of a route's launches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from provenbench.model.workload import Skip
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.worker.backends.sources import macro_options
from provenbench.workloads.gemm.hopper import HopperProduct, Refused
from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div
from provenbench.workloads.gemm.routes import has_matrix_units, routes
from provenbench.workloads.libraries.call import Implementation, Launch, Tuned
from provenbench.workloads.matrix_units.hopper import HOPPER, capability_of


def limits_of(device: cl.Device) -> Limits:
    capability = capability_of(device)
    return Limits(
        is_cpu=runs_items_in_turn(device),
        compute_units=device.max_compute_units,
        group_size=device.max_work_group_size,
        local_bytes=device.local_mem_size,
        vector_bytes=4 * min(16, max(4, device.native_vector_width_float)),
        capability=capability,
        builds_hopper=capability == HOPPER,
    )


class Product(Implementation):
    """The built-in kernel, on the tuned route or else on the first route that fits the device."""

    @staticmethod
    def limits(device: Any) -> Limits:
        return limits_of(device.queue.device)

    @classmethod
    def candidates(cls, device: Any, problem: Shape) -> Iterator[Tuned]:
        return (route.settings for route in routes(problem.as_row, cls.limits(device)))

    def __init__(
        self, device: Any, shape: Shape, tuned: Tuned, limits: Limits | None = None
    ) -> None:
        limits = limits or self.limits(device)
        if shape.precision == "tf32" and not has_matrix_units("tf32", limits):
            raise Skip("TF32 is a mode of NVIDIA's matrix units, and this device has none")
        self._swapped = shape.as_row != shape
        self._product = _first_that_runs(device, shape.as_row, tuned, limits)
        self.details = self._product.details

    def allocate(self) -> None:
        self._product.allocate()

    def bind(self, arrays: Sequence[Any]) -> Launch:
        a, b, c = arrays
        return self._product.bind((b, a, c) if self._swapped else arrays)


class FmaProduct(Product):
    """`builtin-fma`: the built-in kernel as it would run on this device without matrix units."""

    @staticmethod
    def limits(device: Any) -> Limits:
        return replace(limits_of(device.queue.device), capability=0, builds_hopper=False)

    def __init__(self, device: Any, shape: Shape, tuned: Tuned) -> None:
        if shape.precision == "tf32":
            raise Skip("TF32 is a mode of matrix units, which `builtin-fma` does not use")
        super().__init__(device, shape, tuned)


def _first_that_runs(device: Any, shape: Shape, tuned: Tuned, limits: Limits) -> Implementation:
    while route := next(
        (r for r in routes(shape, limits) if not tuned or r.settings == tuned), None
    ):
        if route.kernel == "gpu-hopper":
            try:
                return HopperProduct(device, shape, route)
            except Refused:
                limits = replace(limits, builds_hopper=False)
                continue
        product = _KernelProduct(device, shape, route)
        if route.group_size <= product.max_group_size:
            return product
        limits = replace(limits, group_size=product.max_group_size)
    raise Skip("no route fits the device's work-groups and local memory")


class _KernelProduct(Implementation):
    """A kernel that reads A and B unpacked. With split K, a second launch adds the parts."""

    def __init__(self, device: Any, shape: Shape, route: Route) -> None:
        self._device, self._shape, self._route = device, shape, route
        file = Path(__file__).with_name(f"{route.kernel}.cl")
        self._program = device.build(file, macro_options(route.parameters | shape.precision_macro))
        self._kernel = cl.Kernel(self._program, "gemm")
        # A kernel that needs many registers can have a lower limit than the device's.
        self.max_group_size: Any = self._kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, device.queue.device
        )
        self._sums: cl.Buffer | None = None
        self.details = route.details(route.kernel, shape.precision, fp32_parts="tf32")

    def allocate(self) -> None:
        shape = self._shape
        size_bytes = self._route.split * shape.m * shape.n * shape.sum_bytes
        if self._route.split > 1:
            self._sums = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, size_bytes)

    def bind(self, arrays: Sequence[Any]) -> Launch:
        (a, b, c), device, shape, route = arrays, self._device, self._shape, self._route
        sums = self._sums or c.data
        self._kernel.set_args(*map(np.int32, (shape.m, shape.n, shape.k)), a.data, b.data, sums)
        # The launch is one-dimensional, since some devices allow only 65,535 groups in the other
        # dimensions.
        multiply = device.launcher(
            self._kernel, route.tiles * route.split * route.group_size, route.group_size
        )
        if route.split == 1:
            return multiply  # type: ignore[no-any-return]
        kernel, group = cl.Kernel(self._program, "add_up"), min(64, route.group_size)
        kernel.set_args(np.int32(c.size), sums, c.data)
        add_up = device.launcher(kernel, ceil_div(c.size, group) * group, group)
        return lambda: (multiply(), add_up())
