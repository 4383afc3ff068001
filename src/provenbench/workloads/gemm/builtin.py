"""The built-in OpenCL GEMM. The timed call includes any packing and all of a route's launches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from provenbench.model.workload import Skip
from provenbench.worker.backends.kernels import macro_options
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div, select
from provenbench.workloads.gemm.routes import has_matrix_units, packed_pitch, routes
from provenbench.workloads.libraries.call import Implementation, Launch, Tuned
from provenbench.workloads.matrix_units.hopper import HOPPER, build, capability_of

_FOLDER = Path(__file__).parent
_MAPS_BYTES, _ROW_SCALE_BYTES, _WARP_ROWS = 3 * 128, 8, 16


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
    while route := select(routes(shape, limits), tuned):
        if route.kernel == "gpu-hopper":
            try:
                return HopperProduct(device, shape, route)
            except _Refused:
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
        file = _FOLDER / f"{route.kernel}.cl"
        self._program = device.build(file, macro_options(route.parameters | shape.precision_macro))
        self._kernel = cl.Kernel(self._program, "gemm")
        # A kernel that needs many registers can have a lower limit than the device's.
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        self.max_group_size: Any = self._kernel.get_work_group_info(query, device.queue.device)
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
        # One dimension is used, since some devices allow only 65,535 groups in the others.
        items = route.tiles * route.split * route.group_size
        multiply: Launch = device.launcher(self._kernel, items, route.group_size)
        if route.split == 1:
            return multiply
        kernel, group = cl.Kernel(self._program, "add_up"), min(64, route.group_size)
        kernel.set_args(np.int32(c.size), sums, c.data)
        add_up = device.launcher(kernel, ceil_div(c.size, group) * group, group)
        return lambda: (multiply(), add_up())


class _Refused(Exception):
    """The driver refuses to build or launch the patched kernel."""


def packer(device: Any, shape: Shape) -> tuple[cl.Kernel, int]:
    """Return the kernel that packs A and B, and a group size of about one item per 16 values."""
    items = min(512, max(32, 2 ** (shape.k // 16).bit_length() // 2))
    macros = {"ITEMS": items, "ALIGNED": int(shape.k % 4 == 0), **shape.precision_macro}
    return cl.Kernel(device.build(_FOLDER / "hopper-pack.cl", macro_options(macros)), "pack"), items


class HopperProduct(Implementation):
    """A product that uses Hopper's TMA and tensor cores."""

    def __init__(self, device: Any, shape: Shape, route: Route) -> None:
        self._device, self._shape, self._route = device, shape, route
        self._pitch = packed_pitch(shape)
        self._maps = self._buffer(_MAPS_BYTES)
        self._packed: cl.Buffer | None = None
        self._scales: cl.Buffer | None = None
        try:
            macros = route.parameters | shape.precision_macro | {"CAPABILITY": HOPPER}
            program = build(device, _FOLDER / "gpu-hopper.cl", macros)
            self._gemm, self._describe = cl.Kernel(program, "gemm"), cl.Kernel(program, "describe")
            # Launching an empty product shows whether the driver grants this much local memory.
            self._gemm.set_args(*np.zeros(3, np.int32), None, None, None, self._maps, None)
            sizes = (route.group_size,), (route.group_size,)
            cl.enqueue_nd_range_kernel(device.queue, self._gemm, *sizes).wait()
        except cl.Error as error:
            raise _Refused(str(error)) from None
        if self._pitch:
            device.check_buffers([(shape.m + shape.n) * self._pitch])
            self._pack, self._pack_items = packer(device, shape)
        self.details = route.details(route.kernel, shape.precision, fp32_parts="fp16")

    def allocate(self) -> None:
        if self._pitch:
            rows = self._shape.m + self._shape.n
            self._packed = self._buffer(rows * self._pitch)
            self._scales = self._buffer(rows * _ROW_SCALE_BYTES)

    def bind(self, arrays: Sequence[Any]) -> Launch:
        (a, b, c), device, shape, route = arrays, self._device, self._shape, self._route
        self._write_maps(a.data, b.data, c.data)
        m, n, k = map(np.int32, (shape.m, shape.n, shape.k))
        self._gemm.set_args(m, n, k, a.data, b.data, c.data, self._maps, self._scales)
        items = min(route.tiles, device.info["compute_units"]) * route.group_size
        multiply: Launch = device.launcher(self._gemm, items, route.group_size)
        if not self._pitch:
            return multiply
        pitch = np.uint64(self._pitch)
        self._pack.set_args(m, k, a.data, b.data, self._packed, pitch, self._scales)
        items = (shape.m + shape.n) * self._pack_items
        pack = device.launcher(self._pack, items, self._pack_items)
        return lambda: (pack(), multiply())

    def _write_maps(self, a: cl.Buffer, b: cl.Buffer, c: cl.Buffer) -> None:
        """Write the matrices' tensor maps for TMA. This reads only addresses and sizes."""
        shape, parameters = self._shape, self._route.parameters
        pitch = self._pitch or shape.row_bytes
        matrices = [
            (self._packed or a, 0, shape.m, pitch, parameters["TILE_M"]),
            (self._packed or b, shape.m * self._pitch, shape.n, pitch, parameters["TILE_N"]),
        ]
        if parameters["STAGED"]:
            matrices.append((c, 0, shape.m, shape.n * shape.sum_bytes, _WARP_ROWS))
        for index, (buffer, offset, rows, row_bytes, box_rows) in enumerate(matrices):
            sizes = np.uint64(offset), np.int32(rows), np.uint64(row_bytes), np.int32(box_rows)
            self._describe.set_args(self._maps, np.int32(index), buffer, *sizes)
            cl.enqueue_nd_range_kernel(self._device.queue, self._describe, (1,), (1,))

    def _buffer(self, size_bytes: int) -> cl.Buffer:
        return cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, size_bytes)
