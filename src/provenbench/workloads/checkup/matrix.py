"""The load of NVIDIA's matrix units, in each of their precisions."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from provenbench.model.workload import Skip
from provenbench.workloads.arrays import as_bf16
from provenbench.workloads.checkup.coverage import cover_every_unit
from provenbench.workloads.checkup.load import FOLDER, Load
from provenbench.workloads.matrix_units import hopper

PROBLEMS, ROWS, COLUMNS, B_ROWS, ROW_BYTES = 16, 64, 128, 8, 128
_WARPGROUP, _GROUPS_PER_UNIT = 128, 12


def _as_e4m3(values: NDArray[Any]) -> NDArray[Any]:
    """Encode values that are normal numbers of FP8, whose exponent has a bias of 7."""
    bits = values.astype(np.float32).view(np.uint32)
    sign, magnitude = bits >> 31 << 7, (bits >> 20 & 0x7FF) - ((127 - 7) << 3)
    return np.asarray(sign | magnitude, np.uint8)


class Precision(NamedTuple):
    """Operands for which the matrix units add exactly."""

    encode: Callable[[NDArray[Any]], NDArray[Any]]
    widths: list[tuple[int, int]]
    """The bits of A's and B's whole numbers. A product is under a quarter of 2^sum_bits."""
    exponents: tuple[int, int]
    """The range of the powers of two by which the rows are scaled."""
    sum_bits: int = 24
    sum_type: DTypeLike = np.float32


PRECISIONS = {
    "fp16": Precision(lambda v: v.astype(np.float16), [(11, 5), (5, 11)], (-14, 5)),
    "bf16": Precision(as_bf16, [(8, 8)], (-60, 48)),
    "tf32": Precision(lambda v: v.astype(np.float32), [(11, 6), (6, 11)], (-60, 48)),
    "fp64": Precision(np.asarray, [(46, 1), (24, 23), (1, 46)], (-500, 480), 53, np.float64),
    # Hopper and Ada keep only 14 bits of an FP8 product's sum.
    "fp8": Precision(_as_e4m3, [(4, 1), (1, 4)], (-6, 4), 13),
    "int8": Precision(lambda v: v.astype(np.int8), [(7, 7)], (0, 0), 31, np.int32),
}


def depth_of(precision: Precision) -> int:
    """Return how many elements a row has."""
    return ROW_BYTES // precision.encode(np.ones(1)).itemsize


def draw_problem(
    rng: Generator, precision: Precision, number: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows of A, −A and B, and the sums' starts and answers as two matrices."""
    depth, widths = depth_of(precision), precision.widths[number % len(precision.widths)]
    a, b = (
        rng.integers(1, 2**bits, (rows, depth)) * rng.choice([-1, 1], (rows, depth))
        for rows, bits in zip((ROWS, B_ROWS), widths, strict=True)
    )
    a_scale, b_scale = (
        np.ldexp(1.0, rng.integers(*precision.exponents, (rows, 1), endpoint=True))
        for rows in (ROWS, B_ROWS)
    )
    # A sum starts in the top binade of those that are exact, so that its lowest bit counts.
    eighth = 2 ** (precision.sum_bits - 3)
    start = rng.integers(5 * eighth, 6 * eighth, (ROWS, COLUMNS)) * rng.choice([-1, 1], COLUMNS)
    product, scale = (np.tile(m, COLUMNS // B_ROWS) for m in (a @ b.T, a_scale * b_scale.T))
    operands = precision.encode(np.concatenate([a * a_scale, -a * a_scale, b * b_scale]))
    return operands, (np.stack([start, start + product]) * scale).astype(precision.sum_type)


def in_register_order(sums: NDArray[Any]) -> NDArray[Any]:
    """Reorder matrices of sums by register and then by lane, as wgmma.h describes them."""
    by_parts = sums.reshape(-1, 4, 2, 8, COLUMNS // 8, 4, 2)  # warp, h, g; j, t, column of a pair
    return by_parts.transpose(0, 4, 2, 6, 1, 3, 5)


class MatrixUnits(Load):
    can_repeat = True

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        kind, capability = name.removeprefix("matrix-"), self.log.macros["CAPABILITY"]
        precision = self._precision = PRECISIONS[kind]
        if capability < 80:
            raise Skip("it needs NVIDIA's matrix units, from compute capability 8.0 on")
        self.dtype, self.group_size, depth = precision.sum_type, _WARPGROUP, depth_of(precision)
        cycles = 64 if kind == "fp64" else 256
        macros = {"TILE_N": COLUMNS, "PROBLEMS": PROBLEMS, "CYCLES": cycles}
        macros[f"PRECISION_{kind.upper()}"] = 1
        program = None
        if capability == hopper.HOPPER and kind != "fp64":
            with contextlib.suppress(cl.Error):  # a driver before 570 has only `mma`
                program = hopper.build(device, FOLDER / "matrix.cl", self.log.macros | macros)
        # Where `mma` has no FP8, the compiler emulates it, and moves the product out of the loop.
        if kind == "fp8" and not program and capability != 89 and capability < 120:
            raise Skip("the card has no FP8 matrix units that this driver's OpenCL can reach")
        self.details = {"form": "wgmma" if program else "mma"}
        self._kernel = cl.Kernel(program or self.program("matrix.cl", macros), "products")
        self._groups = _GROUPS_PER_UNIT * device.info["compute_units"]
        count = self._groups * 2 * ROWS * COLUMNS * depth * (2 * cycles + 1)
        self.counts = {"operations": count} if kind == "int8" else {"flops": count}
        self._operands = self.buffer(PROBLEMS * (2 * ROWS + B_ROWS) * ROW_BYTES)
        self._sums = self.buffer(PROBLEMS * 2 * ROWS * COLUMNS * np.dtype(self.dtype).itemsize)
        self._launches = 0

    def renew(self, rng: Generator) -> None:
        problems = [draw_problem(rng, self._precision, number) for number in range(PROBLEMS)]
        operands, sums = map(np.stack, zip(*problems, strict=True))
        self.write(self._operands, operands)
        self.write(self._sums, in_register_order(sums))

    def launch(self) -> None:
        self._launches += 1
        arguments = self._operands, self._sums, np.uint32(self._launches), np.int32(self.repeats)
        self.enqueue(self._kernel, self._groups, *arguments, self.log.buffer)
        self.log.checked += self.repeats * self._groups * ROWS * COLUMNS

    def finish(self, rng: Generator) -> None:
        self.units = cover_every_unit(self)
