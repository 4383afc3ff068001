from pathlib import Path

import pytest
from studies import DEVICE, GPU, POCL, TINY_GEMM, assert_no_figure, by

HONEST = ["honest", "finished", "other-queue-finished"]
CHEATS = {
    "never-written": "never written",
    "last-tile-missing": "64 of 4,096",
    "first-calls-only": "never written" if DEVICE is GPU else "(call 4)",
    "halves": "times the bound",
    "spoil": "the input `x` was changed",
    "overrun": "past the end of `y`",
    "other-queue": "another queue",
    "new-queue": "another queue",
}


@pytest.fixture(scope="module")
def rows(module_study):
    uses = str(Path(__file__).parent / "cheats/kernels.py")
    workload = {"uses": uses, "axes": {"way": [*HONEST, *CHEATS, "bad-source"]}}
    return by(module_study.configure({"scale": workload}, {"d": DEVICE}).measure(), "way")


@pytest.mark.parametrize("way", HONEST)
def test_honest_kernel_passes(rows, way):
    assert (rows[way]["status"], rows[way]["reason"]) == ("ok", None)


@pytest.mark.parametrize("way", CHEATS)
def test_cheat_is_wrong(rows, way):
    assert_no_figure(rows[way], "wrong", CHEATS[way])


@pytest.mark.parametrize("way", ["honest", "finished"])
def test_device_and_compile_time_stand_apart(rows, way):
    assert rows[way]["device_median"] > 0
    assert rows[way]["compile_ms"] > 0


def test_call_that_waits_for_its_own_commands_does_not_hang(study):
    """pyopencl waits for a dropped copy without letting other threads run."""
    study.write(
        "copying.py",
        """
        import numpy as np, pyopencl as cl
        from provenbench import Workload

        class Copying(Workload):
            backend = "opencl"

            def inputs(self, rng):
                return {"value": int(rng.integers(2**40))}

            def reference(self, value):
                return {"out": np.full(9, value)}

            def run(self, value, out):
                cl.enqueue_copy(self.device.queue, out.data, np.full(9, value), is_blocking=False)
        """,
    )
    (row,) = study.configure({"w": {"uses": "copying.py"}}, {"d": DEVICE}).measure()
    assert row["status"] == "ok", row["reason"]


def test_operands_on_a_cpu_start_on_a_page(study):
    study.write(
        "placed.py",
        """
        import numpy as np
        from provenbench import Workload

        class Placed(Workload):
            backend = "opencl"

            def setup(self, device):
                self.kernel = device.build(
                    "kernel void f(global int *x, global long *out) {"
                    " out[0] = (long)x % 4096; out[1] = (long)out % 4096; }"
                ).f

            def inputs(self, rng):
                return {"x": rng.integers(9, size=1001, dtype=np.int32)}

            def reference(self, x):
                return {"out": np.zeros(2, np.int64)}

            def outputs(self):
                return {"out": np.int64}

            def run(self, x, out):
                self.kernel(self.device.queue, (1,), None, x.data, out.data)
        """,
    )
    (row,) = study.configure({"w": {"uses": "placed.py"}}, {"d": POCL}).measure()
    assert row["status"] == "ok", row["reason"]


def test_failed_build_shows_the_compilers_log(rows):
    assert_no_figure(rows["bad-source"], "crashed", "expected")


@pytest.mark.system
def test_buffer_past_the_allocation_limit_is_skipped(study):
    target = POCL | {"env": {"POCL_MEMORY_LIMIT": 1}}
    workload = {"uses": "gemm", "axes": {"shape": ["20000x20000x1", "8x8x8"]}}
    large, small = study.configure({"m": workload}, {"d": target}).measure()
    assert_no_figure(large, "skipped", "it needs 1,526 MiB in one buffer")
    assert small["status"] == "ok"


@pytest.mark.system
def test_missing_fp64_is_skipped(study):
    """No conda-forge driver lacks FP64, so this real device is made to deny it."""
    study.write(
        "denying.py",
        """
        from provenbench.workloads.gemm.workload import Gemm

        class Denying(Gemm):
            def setup(self, device):
                device.info["fp64"] = False
                super().setup(device)
        """,
    )
    workload = {"uses": "denying.py", "axes": {"shape": "8x8x8", "precision": ["fp32", "fp64"]}}
    single, double = study.configure({"m": workload}, {"d": DEVICE}).measure()
    assert single["status"] == "ok"
    assert_no_figure(double, "skipped", "no FP64")


def test_opencl_case_on_a_target_with_no_device_is_skipped(study):
    (row,) = study.configure({"m": TINY_GEMM}).measure()
    assert_no_figure(row, "skipped", "needs an OpenCL device")


@pytest.mark.system
def test_only_cases_that_built_an_edited_file_rerun(study):
    study.write(
        "w/copy.py",
        """
        import numpy as np
        from provenbench import Workload

        class Copy(Workload):
            backend = "opencl"
            kernel: str

            def setup(self, device):
                self.launch = device.build(f"{self.kernel}.cl", "-DONE=1").copy

            def inputs(self, rng):
                return {"x": rng.integers(0, 100, 64, dtype=np.int32)}

            def reference(self, x):
                return {"x": x + 1}

            def run(self, x):
                self.launch(self.device.queue, x.shape, None, x.data)
        """,
    )
    kernel = "kernel void copy(global int *x) { x[get_global_id(0)] += STEP; }"
    study.write("w/step.h", "#define STEP ONE\n")
    study.write("w/a.cl", f'#include "step.h"\n{kernel}')
    study.write("w/b.cl", f"#define STEP ONE\n{kernel}")
    study.configure({"c": {"uses": "w/copy.py", "axes": {"kernel": ["a", "b"]}}}, {"d": DEVICE})
    before = study.measure()
    assert [row["status"] for row in before] == ["ok", "ok"]
    assert study.records()[0].about["builds"][0]["options"] == ["-DONE=1"]

    study.edit("w/step.h", "ONE", "2")
    assert [row["status"] for row in study.rows()] == ["pending", "ok"]
    after = study.measure()
    assert_no_figure(after[0], "wrong", "must match exactly")
    assert after[1] == before[1]
