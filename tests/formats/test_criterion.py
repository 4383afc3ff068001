"""Imports the folder that criterion writes."""

import json

import pytest

from provenbench.formats.reading import read_file
from provenbench.model.errors import Problem
from provenbench.study.config import Import


def write_run(folder, name, slope):
    estimates = {"mean": {"point_estimate": 21}, "slope": slope and {"point_estimate": slope}}
    files = {"benchmark": {"full_id": name}, "estimates": estimates}
    files["sample"] = {"iters": [1.0, 2.0, 3.0], "times": [20.0, 44.0, 63.0]}
    folder.mkdir(parents=True)
    for stem, content in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(content))


def test_latest_run_of_each_benchmark_is_read(tmp_path):
    write_run(tmp_path / "criterion/sum/a_b/new", "sum/a:b", 21.2)
    write_run(tmp_path / "criterion/sum/a_b/base", "sum/a:b", 99)
    write_run(tmp_path / "criterion/flat/new", "flat", None)
    records, _ = read_file(tmp_path, Import(file="criterion"))
    assert {r.workload: r.reported["time"] for r in records} == {"sum/a:b": 21.2, "flat": 21}
    assert records[0].processes[0].samples == {"time": [20, 22, 21]}
    assert records[0].metrics["time"].unit == "ns"


@pytest.mark.parametrize(
    ("name", "message"),
    [("criterion", "has no `sample.json`"), ("empty", "no results of criterion")],
)
def test_incomplete_folder_is_refused(tmp_path, name, message):
    write_run(tmp_path / "criterion/sum/new", "sum", 1)
    (tmp_path / "criterion/sum/new/sample.json").unlink()
    (tmp_path / "empty").mkdir()
    with pytest.raises(Problem, match=message):
        read_file(tmp_path, Import(file=name))
