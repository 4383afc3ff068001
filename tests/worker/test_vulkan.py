import pytest
from studies import LAVAPIPE, POCL, assert_no_figure, by, passed

pytestmark = pytest.mark.system

SHADER = """
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(64)
fn scale(@builtin(global_invocation_id) at: vec3u) { y[at.x] = FACTOR * x[at.x]; }
"""
SCALE = """
    import numpy as np
    from provenbench import Workload

    class Scale(Workload):
        backend = "vulkan"
        groups: int = 64
        factor: str = "2.0"

        def setup(self, device):
            self.program = device.build("scale.wgsl", {"FACTOR": self.factor})

        def inputs(self, rng):
            return {"x": rng.random(4096, np.float32)}

        def reference(self, x):
            return {"y": 2 * x}

        def run(self, x, y):
            self.device.launch(self.program.kernel("scale", self.groups, x, y))
"""


def test_own_shader_has_the_same_gate_clock_and_key(study):
    study.write("scale.wgsl", SHADER)
    study.write("scale.py", SCALE)
    cases = [{}, {"groups": 63}, {"factor": "2.001"}, {"factor": "two"}]
    study.configure({"w": {"uses": "scale.py", "cases": cases}}, {"v": LAVAPIPE, "cl": POCL})
    honest, short, inexact, broken, elsewhere, *_ = study.measure()
    assert (honest["device"][:8], honest["device_median"] > 0) == ("llvmpipe", True)
    assert "Mesa" in honest["driver"] and "Vulkan 1." in honest["driver"]
    assert_no_figure(short, "wrong", "64 of 4,096")
    assert_no_figure(inexact, "wrong", "times the bound")
    assert_no_figure(broken, "crashed", "two")
    assert_no_figure(elsewhere, "skipped", "`lavapipe` has it")
    study.edit("scale.wgsl", "FACTOR", "3.0")
    assert study.rows()[0]["status"] == "pending"


def test_gemm_at_edge_sizes_on_every_route(study):
    shapes = ["1x1x1", "1x37x131", "37x1x132", "7x17x3", "97x50x515", "132x260x68", "9x5x4001"]
    cases = [{"shape": shape} for shape in shapes]
    cases += [{"shape": s, "precision": p} for s in shapes[1::3] for p in ("fp16", "bf16")]
    workload = {"uses": "gemm", "cases": cases, "axes": {"implementation": "vulkan"}}
    rows = passed(study.configure({"m": workload}, {"v": LAVAPIPE}).measure())
    assert {row["details"].split(",")[0].removeprefix("route=vulkan-") for row in rows} == {
        *("gemv", "small", "tile", "tile-split-k")
    }


@pytest.mark.parametrize(("implementation", "target"), [("vulkan", LAVAPIPE), ("builtin", POCL)])
def test_whole_operation_shows_its_parts(study, implementation, target):
    axes = {"shape": "20x20x20", "implementation": implementation, "timing": "operation"}
    rows = passed(study.configure({"m": {"uses": "gemm", "axes": axes}}, {"d": target}).measure())
    parts = ("allocation", "recording", "submission", "synchronisation")
    assert list(by(rows, "metric")) == ["time", *(f"part:{name}" for name in parts)]
    samples = study.records()[0].processes[0].samples.values()
    assert all(0 < sum(parts) <= whole for whole, *parts in zip(*samples, strict=True))
