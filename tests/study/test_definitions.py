"""Reading a definition and its workload lines."""

import json

import pytest
from definitions import DEFINITION, line, write_problem

from provenbench.study.problems import Problems, code_of


def test_shapes_are_worked_out_for_each_line(study):
    problems = Problems.at(write_problem(study, [line(3), line(5), line(3)]))
    assert problems.names == ["rows 3", "rows 5", "rows 3 (line 3)"]
    found = problems.lines["rows 5"]
    assert [spec["shape"] for spec in found["inputs"].values()] == [[5, 256], [256], None]
    assert found["rule"]["required_matched_ratio"] == 0.99


def test_files_as_an_editor_saves_them_give_the_same_lines(study):
    folder = write_problem(study, [line(3), line(5)])
    clean = Problems.at(folder).lines
    for file in folder.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"}\n", b"}\r\n\r\n"))
    assert Problems.at(folder).lines == Problems.at(folder / "definition.json").lines == clean


def test_data_set_of_flashinfer_has_its_workloads_in_another_folder(study):
    stored = {"type": "safetensors", "path": "./blob/x.safetensors", "tensor_key": "x"}
    trace = {"definition": "scaled", "solution": None, "workload": line(3, stored)}
    study.write("workloads/norm/scaled.jsonl", json.dumps(trace))
    file = study.write("definitions/norm/scaled.json", json.dumps(DEFINITION))
    (found,) = Problems.at(file).lines.values()
    assert found["sources"]["x"]["path"] == str(study.root / "blob/x.safetensors")
    assert found["is_flashinfer"] and found["rule"]["required_matched_ratio"] == 1


def test_line_cannot_make_the_users_other_files_readable(study):
    secret = study.write("elsewhere/secret.safetensors", "")
    stored = {"type": "safetensors", "path": "data/secret.safetensors", "tensor_key": "x"}
    folder = write_problem(study, [line(3, stored), line(4, stored | {"path": str(secret)})])
    (folder / "data").symlink_to(secret.parent)
    problems = Problems.at(folder)
    for name in problems.names:
        readable = code_of(problems.task(name, {}, {}), "reference")
        assert [path.name for path in readable] == ["definition.json", "workload.jsonl"]


def with_expression(text):
    return DEFINITION | {
        "axes": DEFINITION["axes"] | {"wide": {"type": "expr", "expression": text}}
    }


@pytest.mark.parametrize(
    ("definition", "lines", "message"),
    [
        (DEFINITION, [], "has no workload line"),
        (DEFINITION, [line(3), "text"], "workload.jsonl, line 2: Input should be"),
        (DEFINITION, [line(-1)], "line 1: `axes.rows`: Input should be greater"),
        (DEFINITION, [line(3, axes={})], "the axis `rows` has no value"),
        (DEFINITION, [line(3, axes={"row": 3})], "no axis `row`; did you mean `rows`"),
        (DEFINITION, [line(3, {"type": "scalar"})], "the scalar `x` has no `value`"),
        (
            DEFINITION,
            [line(3, {"type": "safetensors", "path": "../x", "tensor_key": "x"})],
            "within",
        ),
        (DEFINITION | {"reference": None}, [line(3)], "is no definition: `reference`"),
        (with_expression("exit()"), [line(3)], "is no size"),
        (with_expression("9 ** 9 ** 9"), [line(3)], "is no size"),
        (with_expression("half / 3"), [line(3)], "is no size"),
        (with_expression("2 * hlaf"), [line(3)], "did you mean `half`"),
    ],
)
def test_fault_is_named(study, definition, lines, message):
    with pytest.raises(ValueError, match=message):
        Problems.at(write_problem(study, lines, definition))
