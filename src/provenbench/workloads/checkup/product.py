"""The load of `gemm`'s built-in product, which keeps arithmetic, caches and memory busy at once."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator

from provenbench.workloads.checkup.load import Load
from provenbench.workloads.gemm import builtin
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.gemm.routes import has_matrix_units

_A_ROWS, _B_ROWS = 31, 37
"""A and B repeat so many rows, which keeps the answers cheap. No tile's side divides either."""
_LIMIT = 2**7
"""The operands are whole numbers up to this. FP32 holds their sums up to 17 standard deviations."""


class ExactProduct(Load):
    """A large product of scaled whole numbers, whose every element is compared exactly."""

    can_repeat, dtype, names_units = True, np.float32, False

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        limits = builtin.limits_of(device.queue.device)
        if has_matrix_units("fp16", limits):
            # With half this K, checking C would take over a tenth of the time.
            shape, self._stored, self._exponents = Shape(4096, 4096, 32768, "fp16"), "f2", (-14, 8)
        else:
            side = 1024 if limits.compute_units <= 16 else 4096
            shape, self._stored, self._exponents = Shape(side, side, 2048, "fp32"), "f4", (-50, 50)
        device.check_buffers(shape.matrix_bytes)
        self._shape, self._multiply = shape, builtin.Product(device, shape, {})
        self.details = {"route": str(self._multiply.details["route"])}
        self.counts = {"flops": 2 * shape.m * shape.n * shape.k}
        a, b = (device.allocate(np.empty((n, shape.k), self._stored)) for n in (shape.m, shape.n))
        self._matrices = a, b, device.allocate(np.empty((shape.m, shape.n), np.float32))
        program = self.program("product.cl", {})
        self._repeat, self._compare = (cl.Kernel(program, n) for n in ("repeat_rows", "compare"))
        self._rows = self.buffer(_B_ROWS * shape.row_bytes)
        self._answers = self.buffer(_A_ROWS * shape.n * 4)

    def renew(self, rng: Generator) -> None:
        shape, counts = self._shape, (_A_ROWS, _B_ROWS)
        a, b = (rng.integers(-_LIMIT, _LIMIT, (n, shape.k), endpoint=True) for n in counts)
        scales = [np.ldexp(1.0, rng.integers(*self._exponents, (n, 1))) for n in counts]
        answers = (a @ b.T * (scales[0] * scales[1].T)).astype(np.float32)  # in integers
        self.write(self._answers, answers[:, np.arange(shape.n) % _B_ROWS])
        for rows, scale, matrix in zip((a, b), scales, self._matrices, strict=False):
            self.write(self._rows, (rows * scale).astype(self._stored))
            sizes = np.int32(len(rows)), np.int32(shape.row_bytes // 4)
            self.enqueue(self._repeat, matrix.shape[0], self._rows, *sizes, matrix.data)

    def launch(self) -> None:
        shape, c = self._shape, self._matrices[-1]
        arguments = c.data, np.int32(shape.n // 4), self._answers, np.int32(_A_ROWS)
        for _ in range(self.repeats):
            self._multiply(*self._matrices)
            self.enqueue(self._compare, shape.m, *arguments, self.log.buffer)
        self.log.checked += self.repeats * c.size
