"""The `torch` back end in a sweep."""

from pathlib import Path

import pytest
from studies import GPU, HOST, SAXPY, StudyFolder, assert_no_figure, by, on_gpu

WAYS = ["filled", "bf16", "declared", "patching", "bf16-off", "overrun"]


@pytest.fixture(scope="module", params=[pytest.param(HOST, id="cpu"), on_gpu(GPU)])
def rows(request, torch, tmp_path_factory):
    workload = {"uses": str(Path(__file__).parent / "cheats/tensors.py"), "axes": {"way": WAYS}}
    study = StudyFolder(tmp_path_factory.mktemp("study"))
    return by(study.configure({"w": workload}, {"t": request.param}).measure(), "way")


@pytest.mark.parametrize("way", WAYS[:3])
def test_honest_workload_passes(rows, way):
    assert (rows[way]["status"], rows[way]["reason"]) == ("ok", None)
    assert rows[way]["driver"].startswith("PyTorch") == (rows[way]["device_median"] is None)


def test_replaced_wait_and_timer_change_nothing(rows):
    assert rows["patching"]["median"] >= 6, rows["patching"]["reason"]


def test_cheats_are_wrong(rows):
    assert_no_figure(rows["bf16-off"], "wrong", "times the bound of 0.016")
    assert_no_figure(rows["overrun"], "wrong", "past the end of `y`")


@pytest.mark.parametrize(("line", "ahead"), [("", True), ("os.environ['OMP_X'] = '1'", False)])
def test_torch_is_imported_ahead_unless_the_workload_configures_it(torch, study, line, ahead):
    head = f"    import os, sys\n    AHEAD = 'torch' in sys.modules\n    {line}\n    import torch\n"
    study.write("w.py", head + SAXPY + "\n        def details(self): return {'ahead': AHEAD}\n")
    (row,) = study.configure({"w": {"uses": "w.py"}}).measure()
    assert f"ahead={ahead}" in row["details"]
