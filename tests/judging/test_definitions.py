"""Problems and solutions in the format of SOL-ExecBench and FlashInfer-Bench."""

import pytest
from definitions import line, write_problem, write_solution
from studies import by, on_gpu

QUICK = "--seconds", 0.01, "--processes", 1
FILLING = """
def run(x, weight, scale, y, total):
    y += x * weight * scale
    total += y.sum(-1)
"""
RETURNING = """
def run(x, weight, scale):
    y = x * weight * scale
    return {"total": y.sum(-1), "y": y}
"""
IN_CPP = """
#include <torch/extension.h>

void run(torch::Tensor x, torch::Tensor w, double scale, torch::Tensor y, torch::Tensor total) {
  y.copy_(x * w * scale);
  total.copy_(y.sum(-1));
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &run); }
"""


@pytest.mark.parametrize("device", ["cpu", on_gpu("gpu")])
def test_each_solution_is_judged_on_each_kind_of_line(study, torch, device):
    from safetensors.torch import save_file

    custom = dict.fromkeys(["x", "norm_weight", "scale"], {"type": "custom"})  # noqa: RUF024
    stored = {"type": "safetensors", "path": "data/x.safetensors", "tensor_key": "x"}
    lines = [line(3), line(200, inputs=custom, tolerance={"max_error_cap": 1e-3}), line(7, stored)]
    folder = write_problem(study, lines)
    save_file({"x": torch.randn(7, 256)}, folder / "x.safetensors")
    returns = {"destination_passing_style": False}
    files = [
        write_solution(study, "filling", FILLING, "in/a/folder.py"),
        write_solution(study, "returning", RETURNING, **returns),
        write_solution(study, "one_off", FILLING + "    y[0, 0] += 1"),
    ]
    rows = study.json("judge", folder, *files, *QUICK, "--device", device, status=1)
    assert {(row["problem"], row["uuid"]) for row in rows} == {
        ("scaled", each["uuid"]) for each in lines
    }
    found = {
        key: (r["status"], r["passes_their_rule"]) for key, r in by(rows, "name", "rows").items()
    }
    for size in (3, 200, 7):
        assert found.pop(("one_off", size)) == ("wrong", size != 200)
    assert len(found) == 9 and set(found.values()) == {("ok", True)}, [r["reason"] for r in rows]
    assert "`y` is off" in by(rows, "name", "rows")["one_off", 3]["reason"]


def test_faults_of_a_solution_are_named(study, torch):
    files = {
        "`y` is off": write_solution(study, "no_weight", FILLING.replace("* weight", "")),
        "past the end of an output": write_solution(
            study, "overrun", FILLING + "    total.as_strided([4], [1])[3] = 0"
        ),
        "destination_passing_style": write_solution(
            study, "forgets", "def run(x, w, scale): pass", destination_passing_style=False
        ),
        "must take (x, norm_weight, scale, y, total)": write_solution(study, "style", RETURNING),
        "`cutile` needs the Python module `cuda.tile`": write_solution(
            study, "tile", "#", languages=["cutile"]
        ),
        "`cuda` needs": write_solution(study, "cuda", "//", "a.cu", language="cuda"),
        "no compiler for `mojo`": write_solution(study, "mojo", "#", languages=["mojo"]),
        "lies outside the solution": write_solution(study, "outside", "#", "../a.py"),
        "is no solution: it has no 'spec'": study.write("empty.json", "{}"),
    }
    words = write_problem(study, [line(3)]), *files.values(), *QUICK, "--device", "cpu"
    _, *rows = study.json("judge", *words, status=1)
    assert [row["status"] for row in rows] == ["wrong"] * 3 + ["crashed"] + ["skipped"] * 3 + [
        "crashed"
    ] * 2
    for because, row in zip(files, rows, strict=True):
        assert because in row["reason"]
    assert rows[4]["passes_their_rule"] is None


def test_solution_in_cpp_is_built_and_its_study_repeats_it(study, torch):
    solution = write_solution(study, "in_cpp", IN_CPP, "main.cpp", language="cpp", binding="torch")
    words = write_problem(study, [line(3), line(5)]), solution, *QUICK, "--device", "cpu"
    printed = study.command("judge", *words, "--save", ".").stdout
    assert "`in_cpp` passes at 2 of 2 points: by wall time, " in printed
    rows = by(study.measure(), "problem", "candidate")
    row = rows["rows 5", "in_cpp.json"]
    assert (row["status"], "passes_their_rule=true" in row["details"]) == ("ok", True)
