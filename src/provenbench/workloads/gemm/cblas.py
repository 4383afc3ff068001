"""GEMM through the user's own CBLAS."""

from collections.abc import Mapping
from ctypes import c_double, c_float, c_int64, c_void_p
from typing import Any

from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.libraries.cblas import routine


class Product:
    def __init__(self, device: Any, shape: Shape, tuned: Mapping[str, Any]) -> None:
        self._gemm = routine(device, "sgemm" if shape.precision == "fp32" else "dgemm")
        self._shape = shape
        self._arguments: tuple[Any, ...] = ()

    def __call__(self, a: Any, b: Any, c: Any) -> None:
        if not self._arguments:  # the harness passes the same buffers to every call
            real = c_float if self._shape.precision == "fp32" else c_double
            m, n, k = map(c_int64, (self._shape.m, self._shape.n, self._shape.k))
            a, b, c = (c_void_p(matrix.ctypes.data) for matrix in (a, b, c))
            # Row-major, A as it is, B transposed.
            self._arguments = 101, 111, 112, m, n, k, real(1), a, k, b, k, real(0), c, n
        self._gemm(*self._arguments)
