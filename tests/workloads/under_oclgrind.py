"""Runs every GEMM route on seeded random sizes, and prints its name. Oclgrind watches.

The matrix units' instructions are replaced by plain OpenCL that follows their documented layout.
"""

import functools
import itertools
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pyopencl as cl
import pyopencl.array
from products import check_ranges, stored

from provenbench.worker.backends.kernels import Sources
from provenbench.workloads.gemm import builtin
from provenbench.workloads.gemm.route import Limits, Shape
from provenbench.workloads.gemm.routes import packed_pitch, routes

EMULATION = r"""
#define CP_ASYNC(to, from, valid) for (int at = 0; at < GRAIN / 4; at++) \
  ((local uint *)(to))[at] = (valid) ? ((global const uint *)(from))[at] : 0
#define CP_ASYNC_COMMIT()
#define CP_ASYNC_WAIT(pending)
#if PRECISION_FP64
#define DOT(a, b) (as_double(a) * as_double(b))
#elif PRECISION_BF16
#define DOT(a, b) (dot(as_float2(a << 16), as_float2(b << 16)) \
                   + dot(as_float2(a & 0xffff0000), as_float2(b & 0xffff0000)))
#else
#define DOT(a, b) dot(as_float2(a & 0xffffe000), as_float2(b & 0xffffe000))
#endif
#define MMA(sum, upper, lower, b) do { \
  lanes[0][item] = upper; lanes[1][item] = lower; lanes[2][item] = b; \
  barrier(CLK_LOCAL_MEM_FENCE); \
  for (int e = 0; e < 4; e++) for (int s = 0; s < 4; s++) sum[e] += \
    DOT(lanes[e / 2][32 * warp + 4 * g + s], lanes[2][32 * warp + 4 * (2 * t + e % 2) + s]); \
  barrier(CLK_LOCAL_MEM_FENCE); } while (0)
"""


class Device:
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)

    def build(self, file, options):
        _, text = Sources(Path(), mock.Mock()).read(file, __file__)
        text = text.replace("local uint4 memory", "local uint2 lanes[3][ITEMS]; local uint4 memory")
        # Unoptimised, so that Oclgrind sees the accesses as written.
        options = [*options, "-cl-opt-disable", "-w", "-U__x86_64__"]
        return cl.Program(self.context, EMULATION + text).build(options, cache_dir=False)

    def launcher(self, kernel, items, group):
        return functools.partial(cl.enqueue_nd_range_kernel, self.queue, kernel, (items,), (group,))


def check(shape, limits, rng):
    device = Device()
    # Wider than TF32, so the low parts count; whole, so the answer is exact.
    most = 4100 if shape.precision == "fp32" else 9
    a, b = rng.integers(-most, most, (shape.m, shape.k)), rng.integers(-3, 4, (shape.n, shape.k))
    real = f"f{shape.sum_bytes}"
    route = rng.choice(
        list(itertools.islice(routes(shape.as_row, limits), 1 + 2 * (shape.k < 999)))
    )
    product = builtin.Product(device, shape, route.settings, limits)
    arrays = (
        *(stored(x, shape.precision) for x in (a, b)),
        np.full((shape.m, shape.n), np.nan, real),
    )
    arrays = [pyopencl.array.to_device(device.queue, array) for array in arrays]
    product(*arrays)
    assert np.array_equal(arrays[2].get(), a @ b.T), (shape, route)
    print(product.details["route"])


def check_packing(k, rng):
    """Rows: ordinary, zero, with two small values, with NaN, and far from 1."""
    shape, device = Shape(2, 3, k, "fp32"), Device()
    rows = rng.uniform(3, 5, (5, k)).astype("f4")
    rows[:, 0], rows[1], rows[2, 1:4], rows[3, -1] = -5, 0, (1e-5, 0, -1e-44), np.nan
    rows[4] *= 2.0**-50
    kernel, items = builtin.packer(device, shape)
    pitch = packed_pitch(shape)
    arrays = rows[:2], rows[2:], np.full((5, pitch // 256, 2, 64), 7, "f2"), np.empty((5, 2), "f4")
    a, b, packed, scales = (pyopencl.array.to_device(device.queue, array) for array in arrays)
    kernel.set_args(*np.int32([2, k]), a.data, b.data, packed.data, np.uint64(pitch), scales.data)
    device.launcher(kernel, 5 * items, items)()
    factors, least_sums = scales.get().T
    assert np.array_equal(least_sums, [0, 0, 2 * 2**12, np.nan, np.nan], equal_nan=True)
    assert list(factors[:3]) == [2**-12, 1, 2**-12]
    joined = packed.get()[:3].astype("f8").sum(axis=2).reshape(3, -1) * factors[:3, None]
    assert np.allclose(joined[:, :k], rows[:3], rtol=2**-22, atol=2**-37)
    assert not joined[:, k:].any()
    print("hopper-pack")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    kinds = [
        (True, 0, ("fp32", "fp16")),
        (False, 0, ("fp32", "fp16")),
        (False, 90, ("fp32", "fp64", "bf16")),
    ]
    for is_cpu, capability, precisions in kinds:
        limits = Limits(is_cpu, 2, 256, 32768, 32, capability)
        for precision, unit in itertools.product(precisions, (1, 8)):
            m, n, k = map(int, rng.integers(2, 36, 3))
            check(Shape(m, n, k if unit == 1 else k // 4 * unit + unit, precision), limits, rng)
        for sizes in ((1, 5, 43), (7, 1, 48), (2, 3, 2501), (1, 2, 8200)):
            check(Shape(*sizes, "fp32"), Limits(is_cpu, 16, 256, 32768, 32, capability), rng)

    for k in (131, 64):
        check_packing(k, rng)

    # This driver refuses Hopper's kernel, which is the first choice for so large a product.
    large, limits = Shape(4096, 4096, 4096, "fp32"), Limits(False, 132, 256, 49152, 32, 90, True)
    assert next(routes(large, limits)).kernel == "gpu-hopper"
    assert builtin.Product(Device(), large, {}, limits).details["route"] == "gpu-matrix-3xtf32"

    small = Shape(6, 7, 20, "fp32")
    check_ranges(Device().queue, builtin.Product(Device(), small, {}, limits), small, rng)
