"""`torch-model` in a study."""

import re
import zipfile
from string import ascii_lowercase

import pytest
from studies import GPU, HOST, assert_no_figure, by, on_gpu, passed

from provenbench.model.errors import Problem
from provenbench.provenance.key import differences, workload_conditions
from provenbench.worker.judging.sources import SourceFile

PROBLEM = """
    import torch

    size = 10**12

    class Model(torch.nn.Module):
        def forward(self, x):
            return {}

    def get_inputs():
        return [torch.rand(size)]

    def get_init_inputs():
        return []
"""
CANDIDATE = """
    import torch
    from formulas import {0}

    class ModelNew(torch.nn.Module):
        def forward(self, x):
            return {0}(x)
"""
ENTRY = {"uses": "torch-model", "problem": "problems", "set": {"size": 1000}}


@pytest.fixture
def judged(study):
    study.write("mine/formulas.py", "relu = lambda x: x * 1\ndouble = lambda x: x + x\n")
    for name, formula in ("relu", "x.relu()"), ("double", "2 * x"):
        study.write(f"problems/{name}.py", PROBLEM.format(formula))
        study.write(f"mine/{name}.py", CANDIDATE.format(name))
    return study


@pytest.mark.parametrize("target", [pytest.param(HOST, id="cpu"), on_gpu(GPU)])
def test_folder_is_swept_resumed_and_bundled(judged, torch, target, tmp_path):
    judged.configure({"w": ENTRY | {"axes": {"candidate": ["reference", "mine"]}}}, {"t": target})
    rows = by(judged.measure(), "problem", "candidate")
    assert_no_figure(rows.pop(("relu", "mine")), "wrong", "on the inputs times −1/16")
    assert len(passed(list(rows.values()))) == 3
    assert "precision_seen=fp32,own_kernel=false" in rows["double", "mine"]["details"]
    score = "w on t: `mine` against `reference` on 2 problems: fast_0 50%, fast_1 "
    assert score in judged.command("results").stdout
    compared = by(judged.json("compare", "candidate=reference", "candidate=mine"), "case")
    assert compared["problem=double"]["ratio"] > 0 and compared["problem=relu"]["notes"] == []

    judged.edit("mine/formulas.py", "x * 1", "x.clamp(min=0)")
    again = by(passed(judged.measure()), "problem", "candidate")
    kept = [case for case, row in rows.items() if again[case]["id"] == row["id"]]
    assert kept == [("double", "reference"), ("relu", "reference")]

    judged.command("bundle", "--output", bundle := tmp_path / "judged.zip")
    judged.command("verify", bundle)
    with zipfile.ZipFile(bundle) as archive:
        names = " ".join(archive.namelist())
        (report,) = (archive.read(n) for n in archive.namelist() if n.endswith("report.html"))
    assert "problems/relu.py" in names and "mine/formulas.py" in names
    assert b"fast_0 100%" in report
    assert b"w [problem=double,candidate=mine; problem=relu,candidate=mine]: it launches" in report


def test_full_size_that_does_not_fit_says_so(judged, torch):
    (row,) = judged.configure(
        {"w": {"uses": "torch-model", "problem": "problems/relu.py"}}
    ).measure()
    assert_no_figure(row, "skipped", "too little memory")


@pytest.mark.system
def test_pinned_environment_compiles(judged):
    entry = ENTRY | {"problem": "problems/double.py", "axes": {"candidate": ["compiled"]}}
    target = {"environment": "pytorch-cpu", "runtime": "prefix"}
    # PyTorch would compile and load a trial program for each of the CPU's instruction sets.
    target["env"] = {"TORCHINDUCTOR_VEC_ISA_OK": 1}
    (row,) = passed(judged.configure({"w": entry}, {"t": target}).measure())
    assert row["driver"].startswith("PyTorch 2.13")


def test_constants_have_one_order_in_every_process(study):
    """Their digest names the work, so another order would make a reproduction incomparable."""
    study.write("problem.py", " = ".join(ascii_lowercase) + " = 1")
    values = SourceFile(study.root / "problem.py").values(dict.fromkeys(ascii_lowercase[::-1], "2"))
    assert list(values.items()) == [(name, 2) for name in ascii_lowercase]


def test_constants_enter_the_key(judged):
    def conditions(**more):
        loaded = judged.configure({"w": ENTRY | more}).load()
        return workload_conditions(loaded, loaded.workloads["w"])

    changed = differences(conditions(), conditions(set={"size": [2, 3]}))
    assert changed == ["set size 1000 → (2,3,)"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": None}, "`torch-model` needs a `problem`"),
        ({"problem": "problem"}, "problem: no such file or folder `problem`"),
        ({"problem": "mine"}, "problem: no file in `mine` has `Model`"),
        ({"set": {"sise": 1}}, "set: no such constant `sise`; did you mean `size`?"),
        ({"axes": {"problem": ["rulu"]}}, "no such problem `rulu`; did you mean `relu`?"),
        ({"axes": {"candidate": ["compile"]}}, "did you mean `compiled`?"),
        ({"uses": "gemm"}, "problem: only `torch-model` takes this key"),
    ],
)
def test_bad_config_is_named(judged, change, message):
    with pytest.raises(Problem, match=re.escape(message)):
        judged.configure({"w": ENTRY | change}).load()
