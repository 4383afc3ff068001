"""A problem cannot make its baselines compute in less than the declared precision."""

import pytest
from studies import by, on_gpu

PROBLEM = """
import torch
{loading}

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        {building}

    def forward(self, x):
        {calling}
        return x @ x

def get_inputs():
    {drawing}
    return [torch.randn(256, 256)]

def get_init_inputs():
    return []
"""
LOWERING = 'torch.set_float32_matmul_precision("medium")'
IS_EXACT = 'assert torch.get_float32_matmul_precision() == "highest"'
NOTHING = dict.fromkeys(("loading", "building", "calling", "drawing"), "")


def judge(study, device, status=0, **lines):
    study.write("problem.py", PROBLEM.format(**NOTHING | lines))
    study.write("same.py", "ModelNew = Model")
    quick = "--seconds", 0.01, "--processes", 1, "--device", device
    return by(study.json("judge", "problem.py", "same.py", *quick, status=status), "name")


@pytest.mark.parametrize("device", ["cpu", on_gpu("gpu")])
def test_settings_of_the_problem_are_undone(study, torch, device):
    lines = dict.fromkeys(NOTHING, LOWERING) | {"calling": IS_EXACT}
    assert [row["precision_seen"] for row in judge(study, device, **lines).values()] == ["fp32"] * 2


def test_problem_that_lowers_it_in_each_call_is_refused(study, torch):
    row = judge(study, "cpu", status=1, calling=LOWERING)["reference"]
    assert (row["status"], "turns TF32 on" in row["reason"]) == ("skipped", True)
