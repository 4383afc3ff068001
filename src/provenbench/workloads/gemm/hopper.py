"""Launches the route `gpu-hopper`: the packing kernel if it is needed, and then the product."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from provenbench.worker.backends.sources import macro_options
from provenbench.workloads.gemm.route import Route, Shape
from provenbench.workloads.gemm.routes import packed_pitch
from provenbench.workloads.libraries.call import Implementation, Launch
from provenbench.workloads.matrix_units import hopper

_FOLDER = Path(__file__).parent
_MAPS_BYTES, _ROW_SCALE_BYTES, _WARP_ROWS = 3 * 128, 8, 16


class Refused(Exception):
    """The driver refuses to build or launch the patched kernel."""


def packer(device: Any, shape: Shape) -> tuple[cl.Kernel, int]:
    """Return the kernel that packs A and B, and a group size of about one item per 16 values."""
    items = min(512, max(32, 2 ** (shape.k // 16).bit_length() // 2))
    macros = {"ITEMS": items, "ALIGNED": int(shape.k % 4 == 0), **shape.precision_macro}
    options = macro_options(macros)
    return cl.Kernel(device.build(_FOLDER / "hopper-pack.cl", options), "pack"), items


class HopperProduct(Implementation):
    """A product that uses Hopper's TMA and tensor cores."""

    def __init__(self, device: Any, shape: Shape, route: Route) -> None:
        self._device, self._shape, self._route = device, shape, route
        self._pitch = packed_pitch(shape)
        self._maps = self._buffer(_MAPS_BYTES)
        self._packed: cl.Buffer | None = None
        self._scales: cl.Buffer | None = None
        try:
            macros = route.parameters | shape.precision_macro | {"CAPABILITY": hopper.HOPPER}
            program = hopper.build(device, _FOLDER / "gpu-hopper.cl", macros)
            self._gemm, self._describe = cl.Kernel(program, "gemm"), cl.Kernel(program, "describe")
            # Launching an empty product shows whether the driver grants this much local memory.
            self._gemm.set_args(*np.zeros(3, np.int32), None, None, None, self._maps, None)
            sizes = (route.group_size,), (route.group_size,)
            cl.enqueue_nd_range_kernel(device.queue, self._gemm, *sizes).wait()
        except cl.Error as error:
            raise Refused(str(error)) from None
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
        pitch = self._pitch or shape.k * shape.stored_bytes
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
