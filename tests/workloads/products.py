"""Checks a product of `gemm` on an OpenCL queue, outside a sweep."""

import numpy as np
import pyopencl.array

from provenbench.worker.gate import accuracy
from provenbench.workloads.gemm.axes import PRECISIONS
from provenbench.workloads.gemm.workload import range_trials


def stored(values, precision):
    """Return whole numbers in the type that `gemm` keeps A and B in."""
    if precision == "bf16":
        return (values.astype("f4").view("u4") >> 16).astype("u2")
    return values.astype(PRECISIONS[precision])


def check_ranges(queue, product, shape, rng):
    sizes = (shape.m, shape.k), (shape.n, shape.k), (shape.m, shape.n)
    a, b, c = (pyopencl.array.empty(queue, size, "f4") for size in sizes)
    for holding, given in range_trials(rng, shape):
        for array, values in (a, given["a"]), (b, given["b"]), (c, np.full(c.shape, 7, "f4")):
            array.set(values)
        product(a, b, c)
        want = given["a"].astype("f8") @ given["b"].astype("f8").T
        bound = accuracy.default_bound(c.dtype, shape.k)
        accuracy.judge(holding, c.get(), want, bound=bound, strict=True)
