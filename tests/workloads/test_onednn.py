from pathlib import Path

import numpy as np
import pytest
from studies import assert_no_figure, by, passed

from provenbench.workloads.onednn.axes import HARNESSES
from provenbench.workloads.onednn.models import CELLS, Pass

TARGET = {"environment": "onednn-3", "runtime": "prefix"}
HAS_BF16 = "avx512" in Path("/proc/cpuinfo").read_text()
# The problems of each of benchdnn's batch files, and their operations by its rules, in 10⁹.
SIZES = {
    "ip-1d": (5, 2.2312),
    "ip-3d": (3, 0.2688),
    "conv": (2, 3.406),
    "deconv-1d": (7, 3.160),
    "deconv-3d": (1, 4.586),
    "matmul": (4, 0.8454),
    "rnn-training": (24, 3 * 2528.7),
    "rnn-inference": (24, 1271.0),
}
# The real library on small problems of each kind, perhaps with a fault.
SMALL = """
    from provenbench.workloads.onednn.axes import HARNESSES, Convolution, Recurrent
    from provenbench.workloads.onednn.workload import OneDnn

    class Small(OneDnn):
        kind: str = "lstm"
        fault: str = "none"

        def setup(self, device):
            HARNESSES[self.harness][self.problem] = {
                "conv": Convolution(2, 3, 8, (9, 9), (9, 9), 3, padding=1, transposed=False),
                "deconv": Convolution(2, 8, 6, (3, 4, 4), (6, 8, 8), 3, stride=2, groups=2),
                "inference": Recurrent("lstm", 16, 5, 32, 32, False),
                "lstm": Recurrent("lstm", 16, 5, 32, 32, True, 2),
            }.get(self.kind) or Recurrent(self.kind, 16, 5, 32, 32, True)
            super().setup(device)
            if self.fault == "forward-only":
                del self._pipeline._bound[1]
"""


@pytest.mark.parametrize("harness", SIZES)
def test_harness_has_benchdnns_problems(harness):
    problems = HARNESSES[harness].values()
    found = len(problems), sum(problem.operations for problem in problems) / 1e9
    assert found == pytest.approx(SIZES[harness], rel=1e-3)


@pytest.mark.parametrize(
    ("cell", "gates", "biases"), [("vanilla_rnn", 1, 1), ("lstm", 4, 4), ("lbr_gru", 3, 4)]
)
def test_references_gradients_are_the_derivatives(cell, gates, biases):
    rng = np.random.default_rng(0)
    shapes = {"src": (4, 2, 3), "weights": (3, gates, 5), "weights_iter": (5, gates, 5)}
    given = {n: rng.uniform(-1, 1, s) for n, s in (shapes | {"bias": (biases, 5)}).items()}
    h, c, wanted = *rng.uniform(-1, 1, (2, 2, 5)), rng.uniform(-1, 1, (4, 2, 5))

    def run(src, weights, weights_iter, bias):
        return Pass(CELLS[cell], src, h, c, (weights, weights_iter), bias)

    gradients = run(**given).gradients(wanted, np.ones(2))
    for name, values in given.items():
        step = 1e-6 * rng.standard_normal(values.shape)
        ahead, behind = (run(**given | {name: values + s}).outputs for s in (step, -step))
        change = np.sum(wanted * (ahead - behind)) / 2
        assert np.sum(gradients[f"diff_{name}"] * step) == pytest.approx(change, rel=1e-5)


@pytest.mark.system
def test_each_kind_of_problem_runs_what_its_label_says(study):
    study.write("small.py", SMALL)
    kinds = ["conv", "deconv", "inference", "lstm", "vanilla_rnn", "lbr_gru"]
    workloads = {
        "all": {"axes": {"kind": kinds, "precision": ["f32", "u8s8f32", "bf16"]}},
        "idle": {"axes": {"fault": "forward-only"}},
    }
    for workload in workloads.values():
        workload |= {"uses": "small.py", "cases": [{"problem": "1d:ip1"}]}
    *rows, idle = study.configure(workloads, {"cpu": TARGET}).measure()
    assert_no_figure(idle, "wrong", "`diff_")
    for (kind, precision), row in by(rows, "kind", "precision").items():
        if precision == "u8s8f32" and kind in kinds[3:]:
            assert_no_figure(row, "skipped", "no 8-bit training")
        elif precision == "bf16" and not HAS_BF16:
            assert_no_figure(row, "skipped", "on this CPU")
        else:
            assert "implementation=" in passed([row])[0]["details"]
            assert row["driver"].startswith("oneDNN 3.13")


@pytest.mark.system
def test_total_is_the_sum_and_needs_every_problem(study):
    cases = [{"harness": "ip-1d"}, {"harness": "matmul", "problem": "16x40x64:16x64x40"}]
    rows = study.configure({"o": {"uses": "onednn", "cases": cases}}, {"cpu": TARGET}).measure()
    *problems, total, matmul = passed(rows)
    assert (len(problems), total["problem"], matmul["harness"]) == (5, "total", "matmul")
    assert total["median"] == pytest.approx(sum(row["median"] for row in problems))
    study.command("exclude", problems[0]["id"], "--reason", "doubted")
    assert "total" not in [row["problem"] for row in study.rows(everything=True)]
