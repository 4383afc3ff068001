"""The route `gpu-hopper`: its choice on any machine, and its kernels on an H100 or H200."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from studies import GPU, passed
from workloads.products import check_ranges, stored

from provenbench.worker.backends import opencl
from provenbench.worker.backends.kernels import Sources
from provenbench.workloads.gemm import builtin
from provenbench.workloads.gemm.builtin import HopperProduct
from provenbench.workloads.gemm.route import Limits, Shape
from provenbench.workloads.gemm.routes import hopper_routes, routes
from provenbench.workloads.matrix_units.hopper import HOPPER, capability_of
from provenbench.workloads.probes.axes import MATRIX


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        (Shape(1024, 1024, 1024, "fp32"), "gpu-hopper"),
        (Shape(3001, 2999, 2053, "fp16"), "gpu-hopper"),
        (Shape(4096, 4096, 4096, "fp64"), "gpu-hopper"),
        (Shape(1024, 32, 32, "fp32"), "gpu-matrix"),  # a second launch costs more than the product
        (Shape(16, 4096, 4096, "fp32"), "gpu-matrix"),  # thin
        (Shape(96, 80, 20000, "bf16"), "gpu-matrix"),  # too few tiles
        (Shape(1, 4096, 4096, "fp32"), "gpu-gemv"),
    ],
)
def test_it_is_chosen_where_it_wins(shape, kernel):
    h200 = Limits(False, 132, 1024, 49152, 16, HOPPER, builds_hopper=True)
    assert next(routes(shape, h200)).kernel == kernel
    assert "gpu-hopper" not in {r.kernel for r in routes(shape, replace(h200, builds_hopper=False))}


@pytest.fixture(scope="module")
def device():
    cards = [card for platform in cl.get_platforms() for card in platform.get_devices()]
    card = next((card for card in cards if capability_of(card) == HOPPER), None)
    device = opencl.device_of(cl.CommandQueue(cl.Context([card or pytest.skip("needs Hopper")])))
    device._sources = Sources(Path(), mock.Mock())
    return device


def every_tile(device, shape):
    costed = hopper_routes(shape, builtin.limits_of(device.queue.device))
    return [HopperProduct(device, shape, route) for _, route in costed]


def calls(device, product, a, b, count):
    """Yield each call's C, and check that the row after it stays unwritten."""
    blank = np.full((len(a) + 1, len(b)), np.nan, f"f{max(4, a.itemsize)}")
    arrays = [pyopencl.array.to_device(device.queue, array) for array in (a, b, blank)]
    for _ in range(count):
        arrays[2].set(blank)
        product(*arrays)
        c = arrays[2].get()
        assert np.isnan(c[-1]).all()
        yield c[:-1]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp64", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("sizes", [[(2, 4, 8), (2900, 2504, 712)], [(3, 5, 1), (2311, 2777, 643)]])
def test_every_tile_is_exact_on_whole_numbers(device, precision, sizes):
    """The larger shapes give each group several tiles, and go round its ring many times."""
    rng = np.random.default_rng(0)
    for m, n, k in sizes:
        shape, most = Shape(m, n, k, precision), 4100 if precision == "fp32" else 9
        a, b = rng.integers(-most, most, (m, k)), rng.integers(-3, 4, (n, k))
        want = a.astype("f8") @ b.astype("f8").T
        a, b = stored(a, precision), stored(b, precision)
        for product in every_tile(device, shape):
            for c in calls(device, product, a, b, 5):  # a race may be rare
                assert np.array_equal(c, want)


@pytest.mark.gpu
@pytest.mark.parametrize("n", [260, 261])
def test_every_tile_is_fp32_across_the_range(device, n):
    shape = Shape(300, n, 1030, "fp32")
    for product in every_tile(device, shape):
        check_ranges(device.queue, product, shape, np.random.default_rng(0))


@pytest.mark.gpu
@pytest.mark.parametrize("span", [4, 16, 24, 40, 60])
@pytest.mark.parametrize("density", [1, 0.01])
def test_each_sum_is_within_fp32_of_its_own_terms(device, span, density):
    """Stricter than the gate, which lets a small element of C hide among large ones."""
    rng, shape = np.random.default_rng(span), Shape(500, 520, 700, "fp32")

    def drawn(rows):
        size = rows, shape.k
        sizes = 2.0 ** rng.uniform(-span, 0, size) * 2.0 ** rng.uniform(0, 20, (rows, 1))
        return (sizes * rng.choice([-1, 1], size) * (rng.random(size) < density)).astype("f4")

    a, b = drawn(shape.m), drawn(shape.n)
    (c,) = calls(device, every_tile(device, shape)[0], a, b, 1)
    a, b = a.astype("f8"), b.astype("f8")
    assert (abs(c - a @ b.T) <= 2**-19 * (abs(a) @ abs(b).T)).all()


@pytest.mark.gpu
def test_each_row_names_its_route_and_ceiling(study, device):
    cases = [{"precision": name} for name in ("fp32", "bf16")]
    cases += [{"implementation": name} for name in ("builtin-fma", "cublas")]
    cases += [{"timing": "operation"}]
    workloads = {
        "m": {"uses": "gemm", "axes": {"shape": "1501x1703x1299"}, "cases": cases},
        "p": {"uses": "probes", "axes": {"probe": list(MATRIX)}},
    }
    rows = passed(study.configure(workloads, {"d": GPU}).measure())
    details = [(row["details"] or "").partition(",lowered_clock")[0] for row in rows]
    assert details[:3] == [
        "route=gpu-hopper-3xfp16,units=matrix,arithmetic=matrix-fp16,products=3",
        "route=gpu-hopper,units=matrix,arithmetic=matrix-bf16",
        "route=gpu-tile",
    ]
    assert "ceiling=matrix-fp16,form=wgmma" in details
