"""GEMM through numpy, the config's CBLAS, and cuBLAS."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from provenbench.model.workload import Skip
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.libraries import cblas, cublas
from provenbench.workloads.libraries.call import Implementation, Launch, Tuned


class CpuProduct(Implementation):
    """`numpy.matmul`, or `cblas_?gemm` if the config names a `library`."""

    def __init__(self, device: Any, shape: Shape, tuned: Tuned) -> None:
        if shape.precision not in ("fp32", "fp64"):
            raise Skip(f"numpy's BLAS has no {shape.precision.upper()} product")
        self._routine = device.own_library("blas") and cblas.Routine(device, shape.call, tuned)

    def bind(self, arrays: Sequence[Any]) -> Launch:
        a, b, c = arrays
        return (
            self._routine.bind(arrays)
            if self._routine
            else functools.partial(np.matmul, a, b.T, out=c)
        )


class CublasProduct(Implementation):
    """cuBLAS's GEMM. TF32 is off unless it is the precision asked for."""

    def __init__(self, device: Any, shape: Shape, tuned: Tuned) -> None:
        if shape.precision == "tf32":
            cublas.require_tf32(int(device.capability))
        is_mixed = shape.precision not in ("fp32", "fp64")
        self._shape = shape
        self._library = (
            cublas.Cublas(device) if is_mixed else cublas.Routine(device, shape.call, tuned)
        )
        units = {"units": "matrix", "arithmetic": f"matrix-{shape.precision}"}
        self.details = self._library.details | ({} if shape.precision == "fp32" else units)

    def bind(self, arrays: Sequence[Any]) -> Launch:
        if isinstance(self._library, cublas.Routine):
            return self._library.bind(arrays)
        shape, matrices = self._shape, [array.pointer for array in arrays]
        return self._library.mixed_gemm(shape.precision, matrices, (shape.m, shape.n, shape.k), "b")
