"""`judge --backward`."""

import re

import pytest
from studies import by, on_gpu

PROBLEM = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(64, 256), nn.BatchNorm1d(256)

    def activation(self, y):
        return y.relu()

    def forward(self, x, labels):
        y = self.activation(self.norm(self.first(x)))
        return y, nn.functional.cross_entropy(y, labels), y.argmax(1)

def get_inputs():
    return [torch.randn(128, 64), torch.randint(256, (128,))]

def get_init_inputs():
    return []
"""
CUSTOM = """
class Relu(torch.autograd.Function):
    @staticmethod
    def forward(context, y):
        context.save_for_backward(y)
        return y.relu()

    @staticmethod
    def backward(context, g):
        (y,) = context.saved_tensors
        return {backward}

class ModelNew(Model):
    activation = staticmethod(Relu.apply)
"""


@pytest.mark.parametrize("device", ["cpu", on_gpu("gpu")])
def test_gradients_of_inputs_and_weights_are_checked(study, torch, device):
    candidates = {
        "custom": CUSTOM.format(backward="g * (y > 0)"),
        "renamed": PROBLEM.replace("class Model", "class ModelNew").replace("first", "one"),
        "leaky": CUSTOM.format(backward="g * torch.where(y > 0, 1, 0.05)"),
        "detached": "class ModelNew(Model):\n    def activation(self, y): return y.relu().detach()",
        "frozen": PROBLEM.replace("class Model", "class ModelNew").replace(
            "nn.BatchNorm1d(256)", "nn.BatchNorm1d(256).requires_grad_(False)"
        ),
    }
    files = [study.write(f"{name}.py", text) for name, text in candidates.items()]
    options = (
        "--backward",
        "--device",
        device,
        "--seconds",
        0.01,
        "--processes",
        1,
        "--save",
        "kept",
    )
    rows = study.json("judge", study.write("problem.py", PROBLEM), *files, *options, status=1)
    rows = by(rows, "name", "pass")
    expected = {
        ("leaky", "backward"): "`gradient of x` is off",
        ("detached", "backward"): r"`output\[0\]` requires no gradient",
        ("frozen", "backward"): "no weight that gives the gradient of `norm.weight`",
    }
    assert len(rows) == 12
    for key, row in rows.items():
        assert row["status"] == ("wrong" if key in expected else "ok"), (key, row["reason"])
        assert re.search(expected.get(key, ""), row["reason"] or ""), row["reason"]
        assert bool(row["of_ceiling"]) == bool(row["median"]) == (key not in expected)
    stored = study.json("-C", "kept", "results", "--all")
    kept = by([row for row in stored if row["id"]], "candidate", "pass")
    assert kept["reference", "backward"]["of_ceiling"] > 0 and len(kept) == 12
