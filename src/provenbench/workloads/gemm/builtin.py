"""The built-in OpenCL GEMM. A route's packing and launches are all inside its time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from provenbench.model.workload import Skip
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.workloads.gemm.gpu_routes import has_matrix_units
from provenbench.workloads.gemm.launching import Launching
from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div
from provenbench.workloads.gemm.routes import routes


def limits_of(device: cl.Device) -> Limits:
    capability = 0
    if "cl_nv_device_attribute_query" in device.extensions:
        capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
    return Limits(
        is_cpu=runs_items_in_turn(device),
        compute_units=device.max_compute_units,
        group_size=device.max_work_group_size,
        local_bytes=device.local_mem_size,
        vector_bytes=4 * min(16, max(4, device.native_vector_width_float)),
        capability=capability,
    )


def candidates(device: Any, shape: Shape) -> Iterator[Mapping[str, Any]]:
    """List the settings that `tune` may try."""
    return (route.settings for route in routes(shape.upright, limits_of(device.queue.device)))


def options_of(route: Route, precision: str) -> list[str]:
    defined = route.parameters | {f"PRECISION_{precision.upper()}": 1}
    return [f"-D{name}={value}" for name, value in defined.items()]


class Product(Launching):
    """The built-in kernel on the tuned route, or else on the first that fits the device."""

    def __init__(
        self, device: Any, shape: Shape, tuned: Mapping[str, Any], limits: Limits | None = None
    ) -> None:
        limits = limits or limits_of(device.queue.device)
        if shape.precision == "tf32" and not has_matrix_units("tf32", limits):
            raise Skip("TF32 is a mode of NVIDIA's matrix units, and this device has none")
        self._device, self._shape = device, shape.upright
        self._swapped = self._shape != shape
        while route := next(
            (r for r in routes(self._shape, limits) if not tuned or r.settings == tuned), None
        ):
            file = Path(__file__).with_name(f"{route.kernel}.cl")
            self._program = device.build(file, options_of(route, shape.precision))
            self._kernel = cl.Kernel(self._program, "gemm")
            # A kernel that needs many registers can have a lower limit than the device's.
            most: Any = self._kernel.get_work_group_info(
                cl.kernel_work_group_info.WORK_GROUP_SIZE, device.queue.device
            )
            if route.group_size <= most:
                break
            limits = replace(limits, group_size=most)
        else:
            raise Skip("no route fits the device's work-groups and local memory")
        self._route = route
        self._sums: cl.Buffer | None = None
        self.details = route.details(route.kernel, "3xtf32", shape.precision)

    def allocate(self) -> None:
        shape = self._shape
        size_bytes = self._route.split * shape.m * shape.n * shape.sum_bytes
        if self._route.split > 1:
            self._sums = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, size_bytes)

    def bound(self, a: Any, b: Any, c: Any) -> Callable[[], object]:
        device, shape, route = self._device, self._shape, self._route
        a, b, sums = *((b, a) if self._swapped else (a, b)), self._sums or c.data
        self._kernel.set_args(*map(np.int32, (shape.m, shape.n, shape.k)), a.data, b.data, sums)
        # One dimension: some devices allow only 65,535 groups in the others.
        multiply = device.launcher(
            self._kernel, route.tiles * route.split * route.group_size, route.group_size
        )
        if route.split == 1:
            return multiply  # type: ignore[no-any-return]
        kernel, group = cl.Kernel(self._program, "add_up"), min(64, route.group_size)
        kernel.set_args(np.int32(c.size), sums, c.data)
        add_up = device.launcher(kernel, ceil_div(c.size, group) * group, group)
        return lambda: (multiply(), add_up())
