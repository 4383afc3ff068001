import pytest
from studies import DEVICE, POCL, SAXPY, assert_no_figure, by

from provenbench.workloads.probes import axes

pytestmark = pytest.mark.system

EVERY = [*axes.ARITHMETIC, *axes.MATRIX, *axes.READING, *axes.TRANSFERS]
BOASTING = f"""{SAXPY}
        def flops(self):
            return 10**15
"""


def test_every_probe_passes_and_a_figure_above_one_is_flagged(study):
    study.write("boasting.py", BOASTING)
    workloads = {
        "p": {"uses": "probes", "axes": {"probe": EVERY}},
        "honest": {"uses": "gemm", "axes": {"shape": "64x64x64"}},
        "boasting": {"uses": "boasting.py"},
    }
    rows = by(
        [r for r in study.configure(workloads, {"d": DEVICE}).measure() if r["probe"]], "probe"
    )
    skipped = {n: row["reason"] for n, row in rows.items() if row["status"] != "ok"}
    if DEVICE is POCL:
        assert all("NVIDIA's matrix units" in skipped.pop(name) for name in axes.MATRIX)
    assert skipped in ({}, {"fp16": "the device has no FP16 arithmetic"})
    units = [rows[n]["throughput_unit"] for n in ("fp32", "int-divide", "local-bandwidth")]
    assert units == ["GFLOP/s", "GOP/s", "GB/s"]
    if rows["fp32"]["device"].startswith("cpu"):  # on a GPU's target, numpy has no ceiling
        (above,) = (f for f in study.json("diagnose") if f["kind"] == "above-ceiling")
        assert [row["workload"] for row in above["rows"]] == ["boasting", "p"]


def test_probe_that_skips_steps_is_wrong(study):
    study.write(
        "lazy.py",
        """
        from provenbench.workloads.probes.workload import Probes

        class Lazy(Probes):
            def setup(self, device):
                from provenbench.workloads.probes import microbenchmarks
                file = microbenchmarks.__file__.replace("microbenchmarks.py", "arithmetic.cl")
                source = open(file).read()
                build = device.build
                source = source.replace("step = 0", "step = UNROLLED")
                device.build = lambda _, options: build(source, options)
                super().setup(device)
        """,
    )
    probes = ["fp32", "int-modulo", "special-native"]
    study.configure({"p": {"uses": "lazy.py", "axes": {"probe": probes}}}, {"d": DEVICE})
    rows = by(study.measure(), "probe")
    for probe in probes:
        assert_no_figure(rows[probe], "wrong", "`sums`")
