import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import DEVICE, POCL, assert_no_figure, by

from provenbench.workloads.gemm import routes

EDGES = ["1x1x1", "1x37x131", "37x1x132", "7x17x3", "97x50x515", "132x260x36"]


def passed(rows):
    assert [(row["case"], row["reason"]) for row in rows if row["status"] != "ok"] == []
    return rows


def test_every_implementation_passes_and_names_what_did_the_work(study):
    axes = {
        "shape": ["33x20x10", "8x8x100000"],
        "precision": ["fp32", "fp64"],
        "implementation": ["builtin", "clblast", "numpy"],
    }
    rows = passed(study.configure({"m": {"uses": "gemm", "axes": axes}}, {"d": DEVICE}).measure())
    row = by(rows, "shape", "precision", "implementation")
    builtin, numpy = row["33x20x10", "fp32", "builtin"], row["33x20x10", "fp32", "numpy"]
    assert builtin["throughput"] == pytest.approx(2 * 33 * 20 * 10 / builtin["median"] / 1e6)
    assert builtin["throughput_unit"] == "GFLOP/s"
    provenance = study.records()[0].provenance
    assert builtin["device"] == provenance["device"]["name"]
    assert (numpy["device"], numpy["device_median"]) == (
        provenance["machine"]["cpu"]["model"],
        None,
    )


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_edge_sizes_on_every_route(study, kind):
    """A CPU runs the GPU's kernels too. Few compute units bring out the largest tiles."""
    study.write(
        "forced.py",
        f"""
        import dataclasses
        from provenbench.workloads.gemm import builtin
        from provenbench.workloads.gemm.workload import Gemm

        class Forced(Gemm):
            units: int = 1

            def setup(self, device):
                super().setup(device)
                limits = builtin.limits_of(device.queue.device, self.dtype)
                limits = dataclasses.replace(limits, is_cpu={kind == "cpu"})
                limits = dataclasses.replace(limits, compute_units=self.units)
                self.multiply = builtin.Product(device, self.m, self.n, self.k, self.dtype, limits)
        """,
    )
    cases = [{"shape": shape} for shape in EDGES]
    cases += [{"shape": shape, "precision": "fp64"} for shape in EDGES[1::3]]
    cases += [{"shape": "131x261x35", "units": units} for units in (8, 16, 27)]
    workload = {"uses": "forced.py", "cases": cases}
    rows = passed(
        study.configure({"m": workload}, {"d": DEVICE if kind == "gpu" else POCL}).measure()
    )
    assert {row["details"] for row in rows} == {f"route={kind}-gemv", f"route={kind}-tile"}


def test_gemm_catches_one_dropped_term_in_a_million(study):
    study.write(
        "dropping.py",
        """
        import numpy as np
        from provenbench.workloads.gemm.workload import Gemm

        class Dropping(Gemm):
            def run(self, a, b, c):
                np.matmul(a[:, 1:], b[:, 1:].T, out=c)
        """,
    )
    axes = {"shape": "1x1x1000000", "implementation": "numpy"}
    (row,) = study.configure({"m": {"uses": "dropping.py", "axes": axes}}).measure()
    assert_no_figure(row, "wrong", "`c` is")


def test_shape_past_the_memory_is_skipped(study):
    axes = {"shape": "900000x900000x900000", "implementation": "numpy"}
    (row,) = study.configure({"m": {"uses": "gemm", "axes": axes}}).measure()
    assert_no_figure(row, "skipped", "too little memory")


SIZES = st.integers(2, 20_000)


@given(SIZES, SIZES, SIZES, st.booleans(), st.integers(1, 200), st.sampled_from([4, 8]))
def test_tiles_cover_the_product_within_the_devices_limits(m, n, k, is_cpu, units, item_bytes):
    limits = routes.Limits(is_cpu, units, 256, 32768, 32 // item_bytes, item_bytes)
    route = routes.choose(m, n, k, limits)
    tile = [route.parameters[f"{'BLOCK' if is_cpu else 'TILE'}_{axis}"] for axis in "NM"]
    for groups, side, size in zip(route.groups, tile, (n, m), strict=True):
        assert (groups - 1) * side < size <= groups * side
    assert route.group_size <= limits.group_size
