import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import DEVICE, POCL, assert_no_figure, by, lacking, passed

from provenbench.workloads.gemm.route import Limits, Shape
from provenbench.workloads.gemm.routes import routes

EDGES = ["1x1x1", "1x37x131", "37x1x132", "7x17x3", "97x50x515", "132x260x36"]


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
                limits = builtin.limits_of(device.queue.device)
                limits = dataclasses.replace(limits, is_cpu={kind == "cpu"})
                limits = dataclasses.replace(limits, compute_units=self.units, capability=0)
                self.multiply = builtin.Product(device, self.problem, {{}}, limits)
        """,
    )
    cases = [{"shape": shape} for shape in EDGES]
    cases += [{"shape": s, "precision": p} for s in EDGES[1::3] for p in ("fp64", "fp16", "bf16")]
    cases += [{"shape": shape, "units": 64} for shape in ("9x5x40001", "1x2x40000")]
    cases += [{"shape": "131x261x35", "units": units} for units in (8, 16, 27)]
    workload = {"uses": "forced.py", "cases": cases}
    rows = passed(
        study.configure({"m": workload}, {"d": DEVICE if kind == "gpu" else POCL}).measure()
    )
    assert {row["details"] for row in rows} == {
        f"route={kind}-{name}{split}"
        for name in ("gemv", "tile")
        for split in ("", "-split-k" * (kind == "gpu"))
    }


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


SIZES = st.integers(1, 300) | st.integers(1, 200_000)


@given(
    st.builds(Shape, SIZES, SIZES, SIZES, st.sampled_from(["fp32", "fp64", "bf16"])),
    st.builds(
        Limits,
        st.booleans(),
        st.integers(1, 200),
        st.just(256),
        st.just(32768),
        st.sampled_from([16, 32, 64]),
        st.sampled_from([0, 86, 90]),
    ),
)
def test_routes_cover_the_product_within_the_devices_limits(shape, limits):
    found = list(itertools.islice(routes(shape, limits), 20))
    assert found
    for route in found:
        given = route.parameters
        rows = given.get("BLOCK_M") or given.get("TILE_M") or 1
        columns = given.get("BLOCK_N") or given.get("TILE_N") or given["ROWS"]
        assert route.tiles == -(-shape.m // rows) * -(-shape.n // columns)
        assert route.group_size <= limits.group_size
        scratch_bytes = (route.split > 1) * route.split * shape.m * shape.n * shape.sum_bytes
        assert scratch_bytes < (shape.m + shape.n) * shape.k * shape.stored_bytes


def test_random_edge_sizes_on_every_route_have_no_race_or_stray_access():
    oclgrind = shutil.which("oclgrind") or lacking("Oclgrind")
    script = Path(__file__).with_name("under_oclgrind.py")
    done = subprocess.run(
        [oclgrind, "--data-races", sys.executable, script], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr[:3000]) == (0, "")
    assert set(done.stdout.split()) == {
        *("cpu-tile", "cpu-gemv", "gpu-tile", "gpu-gemv", "gpu-matrix", "gpu-matrix-3xtf32"),
        *("gpu-tile-split-k", "gpu-gemv-split-k", "gpu-matrix-3xtf32-split-k"),
    }


@pytest.mark.parametrize(
    ("precision", "narrowing", "status"),
    [("tf32", 13, "ok"), ("tf32", 16, "wrong"), ("fp32", 13, "wrong"), ("fp16", 0, "wrong")],
)
def test_each_precision_has_its_own_bound(study, precision, narrowing, status):
    """Inputs cut to TF32 or BF16; or, for FP16, a result that was kept in FP16."""
    study.write(
        "narrow.py",
        f"""
        import numpy as np
        from provenbench.workloads.gemm.workload import Gemm

        class Narrow(Gemm):
            def setup(self, device):
                self.m, self.n, self.k, self.multiply = 64, 64, 1024, None
                self.dtype = np.dtype("f{4 if narrowing else 2}")

            def run(self, a, b, c):
                if {narrowing}:
                    a, b = ((x.view("u4") >> {narrowing} << {narrowing}).view("f4") for x in (a, b))
                c[:] = a @ b.T
        """,
    )
    axes = {"shape": "64x64x1024", "implementation": "numpy", "precision": precision}
    (row,) = study.configure({"m": {"uses": "narrow.py", "axes": axes}}).measure()
    assert row["status"] == status, row["reason"]


def test_what_a_cpu_cannot_run_is_skipped_and_a_cold_cache_is_named(study):
    cases = [
        {"precision": "tf32"},
        {"implementation": "cublas"},
        {"implementation": "clblast-tuned"},
        {},
    ]
    warm = {"uses": "gemm", "axes": {"shape": "9x9x9"}}
    workloads = {"m": warm | {"cases": cases}, "cold": warm | {"protocol": {"cache": "cold"}}}
    rows = study.configure(workloads, {"d": POCL}).measure()
    for row, why in zip(rows, ("matrix units", "NVIDIA GPU", "provenbench tune"), strict=False):
        assert_no_figure(row, "skipped", why)
    assert [row["cache"] for row in passed(rows[3:])] == ["fits", "cold"]
