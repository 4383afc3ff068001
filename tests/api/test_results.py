import subprocess
import sys

import pandas as pd
import pytest
from studies import TOOK

import provenbench as pb
from provenbench.model.errors import Problem


@pytest.fixture(scope="module")
def swept(module_study):
    """Two cases that pass, with one earlier run, and one that is wrong."""
    entry = {"command": ["echo", "took {ms} ms"], "metric": TOOK, "check": {"stdout": "took"}}
    workloads = {
        "w": entry | {"axes": {"ms": [2, 7]}},
        "bad": entry | {"axes": {"ms": [1]}, "check": {"stdout": "right"}},
    }
    module_study.configure({"w": workloads["w"]}, protocol={"processes": 2}).measure()
    module_study.configure(workloads, protocol={"processes": 3}).measure()
    return module_study


def test_frame_has_the_commands_rows_with_numbers_and_dates(swept):
    frame, rows = pb.load_results(swept.root), swept.json("results")
    assert list(frame) == list(rows[0]) and frame["id"].tolist() == [row["id"] for row in rows]
    assert frame["median"].tolist() == pytest.approx([2, 7, float("nan")], nan_ok=True)
    numeric = ["ms", "median", "ci_low", "processes", "device_median", "throughput", "reported"]
    assert list(frame[numeric].select_dtypes("number")) == numeric
    assert frame["date"].tolist() == [pd.Timestamp(row["date"]) for row in rows]


def test_all_adds_history(swept):
    frame = pb.load_results(str(swept.root), all=True)
    assert frame.groupby("evidence")["processes"].max().to_dict() == {"current": 3, "historical": 2}


def test_samples_give_the_medians_and_leave_failures_out(swept):
    samples, results = pb.load_samples(swept.root), pb.load_results(swept.root)
    assert list(samples) == ["id", "workload", "case", "target", "metric", "process", "value"]
    assert samples["process"].tolist() == [0, 1, 2] * 2
    medians = samples.groupby(["id", "process"])["value"].median().groupby("id").median()
    assert medians.to_dict() == results.set_index("id")["median"].dropna().to_dict()
    assert len(pb.load_samples(swept.root, all=True)) == 10


def test_study_with_no_results_gives_typed_frames(study):
    study.says("right, took 1 ms")
    frame = pb.load_results(study.root)
    assert frame["status"].tolist() == ["pending"] and frame["median"].dtype == float
    assert frame["date"].dt.year.isna().all()
    assert pb.load_samples(study.root).shape == (0, 7)


def test_missing_path_is_a_message(tmp_path):
    with pytest.raises(Problem, match="no such study folder or bundle"):
        pb.load_results(tmp_path / "absent")


def test_importing_the_package_loads_no_large_library():
    code = "import sys, provenbench; print({'pandas', 'numpy', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
