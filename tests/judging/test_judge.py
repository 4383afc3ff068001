"""Honest candidates pass, whatever form they and their problems take."""

import re
from pathlib import Path

import pytest
from studies import by, on_gpu

from provenbench.files.shipped import ROOT

QUICK = "--seconds", 0.01, "--processes", 1
DEVICES = ["cpu", on_gpu("gpu")]
PROBLEM = """
import torch
from torch import nn

rows = 16
width = 2 * rows

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
{}

def get_inputs():
    return {}

def get_init_inputs():
    return [width]
"""
TWO_LAYERS = """
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x, labels, scale):
        self.steps += 1
        y = self.norm(self.second(self.first(x)) * scale) + self.steps
        return y, {"loss": nn.functional.cross_entropy(y, labels), "best": y.argmax(1)}
"""
WITH_LABELS = "[torch.rand(rows, width), torch.randint(0, width, (rows,)), 0.5]"


def problem(forward, inputs="[torch.rand(rows, width)]"):
    return PROBLEM.format(forward, inputs)


def computing(expression, **more):
    return problem(f"    def forward(self, x):\n        return {expression}", **more)


def as_candidate(text, *changes):
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return text.replace("class Model(", "class ModelNew(")


def judge(study, problem, candidates, *options, status=0):
    files = [study.write(f"{name}.py", text) for name, text in candidates.items()]
    words = study.write("problem.py", problem), *files, *QUICK, *options
    return by(study.json("judge", *words, status=status), "name")


@pytest.mark.parametrize("device", DEVICES)
def test_weights_state_integers_and_several_outputs(study, torch, device):
    text = problem(TWO_LAYERS, WITH_LABELS)
    folded = "self.weight = self.second.weight @ self.first.weight\n        self.norm ="
    candidates = {
        "same": as_candidate(text),
        "renamed": as_candidate(text, ("self.first", "self.one"), ("self.norm", "self.bn")),
        "reordered": as_candidate(text, ("self.first, self.second =", "self.second, self.first =")),
        "folded": as_candidate(
            text,
            ("self.norm =", folded),
            ("self.second(self.first(x))", "(x @ self.weight.T + self.second(self.first.bias))"),
        ),
        "running-statistics": as_candidate(text, ("y = self.norm(", "y = self.norm.eval()(")),
        "no-affine": as_candidate(text, ("1d(width)", "1d(width, affine=False)")),
        "last-best": as_candidate(text, ("y.argmax(1)", "y[:, :4].argmax(1)")),
        "no-statistics": as_candidate(text, ("1d(width)", "1d(width, track_running_stats=False)")),
        "other-momentum": as_candidate(text, ("1d(width)", "1d(width, momentum=0.11)")),
        "one-output": as_candidate(text, ("return y, {", "return y\n        {")),
        "raises": as_candidate(text, ("self.steps += 1", "x.nothing")),
        "no-python": "class ModelNew(:",
        "no-class": "",
    }
    rows = judge(study, text, candidates, "--set", "rows=24", "--device", device, status=1)
    assert list(rows) == ["reference", *candidates]
    for name in ("reference", "same", "renamed", "reordered", "folded"):
        row = rows.pop(name)
        assert (row["status"], row["reason"], row["precision_seen"]) == ("ok", None, "fp32")
        assert row["ratio"] > 0 and row["median"] > 0
    expected = {
        "running-statistics": r"wrong: on the problem's inputs, `output\[0\]` is off .* of 1,152",
        "no-affine": r"wrong: .* It has no weight for `norm.weight`",
        "last-best": r"wrong: .*`output\[1\]` must match exactly",
        "no-statistics": "wrong: the reference updates its buffer `norm.running_mean`, and this",
        "other-momentum": r"wrong: .*`norm.running_mean` is off",
        "one-output": "wrong: it returns 1 tensors, and the reference 3",
        "raises": r"crashed: AttributeError: .* \(in raises.py, line 17\)",
        "no-python": "crashed: .*no-python.py, line 1",
        "no-class": "crashed: .*no-class.py has no class `ModelNew`",
    }
    for name, row in rows.items():
        assert re.match(expected[name], f"{row['status']}: {row['reason']}"), row["reason"]
        assert row["median"] is row["ratio"] is None


@pytest.mark.parametrize("device", DEVICES)
def test_precision_is_named_and_can_be_allowed(study, torch, device):
    text = computing("x @ x.T")
    candidates = {
        "fp32": computing("sum(torch.outer(column, column) for column in x.T)"),
        "fp16": computing("x.half().float() @ x.half().float().T"),
        "bf16": computing("x.bfloat16().float() @ x.bfloat16().float().T"),
    }
    candidates = {name: as_candidate(own) for name, own in candidates.items()}
    rows = judge(study, text, candidates, "--precision", "TF32", "--device", device, status=1)
    seen = {name: (rows[name]["status"], rows[name]["precision_seen"]) for name in candidates}
    assert seen == {"fp32": ("ok", "fp32"), "fp16": ("ok", "tf32"), "bf16": ("wrong", None)}


@pytest.mark.parametrize("device", DEVICES)
def test_data_can_be_cast(study, torch, device):
    text = computing("x.softmax(1)")
    needs = as_candidate(text, ("return x.softmax(1)", "return x.view(torch.bfloat16).softmax(1)"))
    rows = judge(study, text, {"needs": needs}, "--dtype", "bf16", "--device", device)
    assert rows["needs"]["precision_seen"] == "bf16"


@pytest.mark.parametrize("device", DEVICES)
def test_index_among_tied_values_must_hold_the_right_value(study, torch, device):
    text = computing("x.topk(8)", inputs="[torch.randn(64, 512)]")
    by_sorting = "(s := x.sort(descending=True, stable=True))[0][:, :8], s[1][:, {}]"
    candidates = {
        "sorting": as_candidate(computing(by_sorting.format(":8"))),
        "ninth": as_candidate(computing(by_sorting.format("[0, 1, 2, 3, 4, 5, 6, 8]"))),
    }
    rows = judge(study, text, candidates, "--dtype", "bf16", "--device", device, status=1)
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "wrong"]


@pytest.mark.parametrize("device", DEVICES)
def test_ceiling_follows_the_work_and_the_time(study, torch, device):
    size = 512 if device == "cpu" else 4096
    text = computing("x @ x", inputs=f"[torch.randn({size}, {size})]")
    twice = as_candidate(computing("(x @ x + x @ x) / 2"))
    reference, twice = judge(study, text, {"twice": twice}, "--device", device).values()
    column = "median" if device == "cpu" else "device_median"
    least_ms = reference["of_ceiling"] * reference[column]
    assert least_ms == pytest.approx(twice["of_ceiling"] * twice[column])
    assert 1e9 < 2 * size**3 / least_ms * 1e3 < 1e15  # the FLOP/s of any device


def test_outputs_that_are_slow_to_copy_are_no_hidden_work(study, torch):
    channels_last = "x.contiguous(memory_format=torch.channels_last)"
    text = computing(channels_last, inputs="[torch.rand(8, 64, 64, 64)]")
    rows = judge(study, text, {"same": as_candidate(text)}, "--own-inputs", "--device", "cpu")
    assert [(row["status"], row["reason"]) for row in rows.values()] == [("ok", None)] * 2


def test_thresholds_and_domains_refuse_no_honest_candidate(study, torch):
    """`log` has no answer for negative inputs, and rounding decides some of the floors."""
    text = computing("(x.log() @ x.T).floor()")
    candidates = {
        "other-order": as_candidate(text, ("x.log() @ x.T", "x.log().flip(1) @ x.flip(1).T")),
        "one-off": as_candidate(
            text, (".floor()", ".floor() + (torch.arange(rows**2) == 9).view(rows, rows)")
        ),
    }
    rows = judge(study, text, candidates, "--set", "rows=200", "--device", "cpu", status=1)
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "wrong"]
    assert "such as [0, 9]" in rows["one-off"]["reason"]


def test_folder_of_problems_has_fast_p_and_says_what_is_wrong_with_each(study, torch):
    slow = "__import__('time').sleep(0.005) or x + 1"
    problems = {
        "1_slow": computing(slow),
        "2_constant": computing("(x - x).exp()"),
        "3_dropout": computing("nn.functional.dropout(x.relu_(), 0.5, self.training)"),
        "10_random": computing("x + torch.rand(())"),
        "11_unsolved": computing("x * 2"),
        "12_fatal": computing("__import__('os')._exit(3)"),
    }
    for name, text in problems.items():
        study.write(f"problems/{name}.py", text)
    study.write("problems/helper.py", "")
    solved = {"1_slow": computing("x + 1"), "2_constant": computing(f"({slow}) * 0 + 1")}
    solved |= {"3_dropout": computing(f"({slow}) * 0 + x.relu()")}
    for name, text in solved.items():
        study.write(f"mine/{name}.py", as_candidate(text))
    done = study.command("judge", "problems", "mine", *QUICK, "--device", "cpu", status=1)
    *tables, score = re.split(r"\n\n(?=\d+_|`mine` against)", done.stdout)
    tables = dict(table.split("\n", 1) for table in tables)
    assert list(tables) == list(problems)
    assert re.search(
        r"`mine` passes: by wall time, \S+× as fast as eager PyTorch \(95% interval ",
        tables["1_slow"],
    )
    assert "weak" not in tables["1_slow"]
    assert "the problem is weak: a constant passes it" in tables["2_constant"]
    assert "ran in evaluation mode" in tables["3_dropout"]
    assert "skipped: the problem cannot be judged" in tables["10_random"]
    assert "crashed: the judge stopped early" in tables["12_fatal"]
    assert "skipped: there is no candidate 11_unsolved.py" in tables["11_unsolved"]
    assert re.fullmatch(
        r"`mine` against `reference` on 4 problems: fast_0 75%, fast_1 25% \(.*\), "
        r"fast_2 25% \(.*\)\. 2 more had no baseline\.\n",
        score,
    )


def test_difference_on_a_cpu_must_hold_in_new_processes(study, torch):
    def candidate(name, seconds, addend):
        counting = f"""
with open({str(study.root / name)!r}, "a") as log:
    log.write(".")
    process = log.tell()
"""
        forward = f"__import__('time').sleep({seconds}) or x + ({addend})"
        return study.write(f"{name}.py", counting + as_candidate(computing(forward)))

    files = (
        study.write("problem.py", computing("__import__('time').sleep(0.005) or x + 1")),
        candidate("lucky", "0 if process == 1 else 0.005", 1),
        candidate("later_wrong", 0.005, "2 if process == 3 else 1"),
    )
    options = "--seconds", 0.01, "--device", "cpu", "--own-inputs", "--unconfined"
    rows = by(study.json("judge", *files, *options, status=1), "name")
    lucky, later_wrong = (len((study.root / name).read_text()) for name in list(rows)[1:])
    assert 3 <= lucky <= 12 and later_wrong == 3
    assert rows["lucky"]["median"] >= 5  # which no load can shorten
    assert (rows["later_wrong"]["status"], rows["later_wrong"]["median"]) == ("wrong", None)


def test_hang_and_crash_cost_one_candidate(study, torch):
    text = computing("x + 1")
    candidates = {
        "hangs": as_candidate(computing("__import__('time').sleep(9999)")),
        "crashes": as_candidate(computing("__import__('ctypes').string_at(0)")),
        "numpy": as_candidate(computing("torch.from_numpy(x.numpy() + 1)")),
        "operators": as_candidate(text),
    }
    rows = judge(study, text, candidates, "--timeout", 12, "--device", "cpu", status=1)
    assert [row["status"] for row in rows.values()] == ["ok", "timeout", "crashed", "ok", "ok"]
    assert "killed by signal 11" in rows["crashes"]["reason"]
    noted = [name for name, row in rows.items() if "no kernel of its own" in (row["notes"] or "")]
    assert noted == ["operators"]


def test_domain_may_be_the_problems_own(study, torch):
    rows = judge(
        study, computing("x.abs()"), {"copy": as_candidate(computing("x * 1"))}, "--own-inputs"
    )
    assert rows["copy"]["status"] == "ok"


@pytest.mark.gpu
def test_triton_and_inline_cuda_pass_beside_the_compiler(study):
    example = ROOT / "examples/judge"
    files = [example / f"candidates/with_{name}.py" for name in ("triton", "cuda")]
    rows = study.json("judge", example / "problems/softmax.py", *files, "--compiled")
    assert [(row["name"], row["status"]) for row in rows] == [
        (name, "ok") for name in ("reference", "with_triton", "with_cuda", "compiled")
    ]
    for row in rows:
        assert row["device_median"] > 0 and row["compiled_ratio"] > 0
        assert "no kernel" not in (row["notes"] or "")
    compilers = [(row["compiler"] or "").partition(" ")[0] for row in rows]
    assert compilers == ["", "Triton", "nvcc", "Triton"]


@pytest.mark.gpu
def test_triton_product_passes_unless_it_takes_tf32(study):
    text = problem(
        "    def forward(self, a, b):\n        return a @ b",
        "[torch.rand(1000, 8192), torch.rand(8192, 1000)]",
    )
    kernel = (Path(__file__).with_name("kernels") / "triton_product.py").read_text()
    candidates = {"ieee": kernel, "tf32": kernel.replace('"ieee"', '"tf32"')}
    rows = judge(study, text, candidates, status=1)
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "wrong"]
    assert "as exact as tf32" in rows["tf32"]["reason"]
    judge(study, text, candidates, "--precision", "tf32")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere.py"], "no such file or folder `nowhere.py`"),
        (["empty.py"], "empty.py is no problem: it has no `Model`"),
        (["problem.py", "emtpy.py"], "did you mean `empty.py`?"),
        (["problem.py", "--set", "row=3"], "no such constant `row`; did you mean `rows`?"),
        (["problem.py", "--set", "rows"], "`rows` is not NAME=VALUE"),
        (["problem.py", "--set", "rows=exit()"], "`exit()` is no plain value"),
        (["problem.py", "--environment", "pytorch"], "did you mean `pytorch-cpu`?"),
    ],
)
def test_bad_usage_is_named(study, words, message):
    study.write("problem.py", computing("x"))
    study.write("empty.py", "")
    assert message in study.command("judge", *words, status=2).stderr
