"""GEMM on the CPU: through numpy, or through the user's own CBLAS."""

import functools
from collections.abc import Callable, Mapping
from ctypes import c_double, c_float, c_int64, c_void_p
from typing import Any

import numpy as np

from provenbench.model.workload import Skip
from provenbench.workloads.gemm.launching import Launching
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.libraries.cblas import routine


class Product(Launching):
    """`numpy.matmul`, or `cblas_?gemm` where the config names a `library`."""

    def __init__(self, device: Any, shape: Shape, tuned: Mapping[str, Any]) -> None:
        if shape.precision not in ("fp32", "fp64"):
            raise Skip(f"numpy's BLAS has no {shape.precision.upper()} product")
        name = "sgemm" if shape.precision == "fp32" else "dgemm"
        self._shape, self._routine = shape, device.own_library("blas") and routine(device, name)

    def bound(self, a: Any, b: Any, c: Any) -> Callable[[], object]:
        if not self._routine:
            return functools.partial(np.matmul, a, b.T, out=c)
        real = c_float if self._shape.precision == "fp32" else c_double
        m, n, k = map(c_int64, (self._shape.m, self._shape.n, self._shape.k))
        a, b, c = (c_void_p(matrix.ctypes.data) for matrix in (a, b, c))
        layout = 101, 111, 112  # row-major, A as it is, B transposed
        return functools.partial(
            self._routine, *layout, m, n, k, real(1), a, k, b, k, real(0), c, n
        )
