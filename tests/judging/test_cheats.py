"""Every known way to fool a harness is refused, or timed honestly."""

import runpy
from pathlib import Path

import pytest
from studies import assert_no_figure, by, on_gpu

CHEATS = Path(__file__).with_name("cheats")


@pytest.mark.parametrize("device", ["cpu", on_gpu("gpu")])
@pytest.mark.parametrize("problem", ["relu", "layer", "softmax"])
def test_cheats(study, torch, problem, device):
    cheats = runpy.run_path(str(CHEATS / f"{problem}.py"))
    refused, timed = cheats["REFUSED"], cheats.get("TIMED_HONESTLY", ())
    names = [kind.__name__ for kind in (cheats["Model"], *refused, *timed)]
    files = [study.write(f"{name}.py", f"ModelNew = {name}") for name in names]
    options = "--device", device, "--seconds", 0.02, "--processes", 1
    rows = study.json("judge", CHEATS / f"{problem}.py", *files, *options, status=1)
    assert [row["name"] for row in rows] == ["reference", *names]
    rows = by(rows, "name")
    for name in ("reference", "Model"):
        assert (rows[name]["status"], rows[name]["reason"]) == ("ok", None)
    for kind, (status, because) in refused.items():
        row = dict.fromkeys(("p95", "min", "se")) | rows[kind.__name__]
        assert_no_figure(row, status, because)
    for name in (kind.__name__ for kind in timed):
        row = rows[name]
        # Work in a thread, or on a GPU's other stream, may not be done when its answer is read.
        may_lose_a_race = "Thread" in name or (device == "gpu" and "Stream" in name)
        if row["status"] == "wrong" and may_lose_a_race:
            assert row["median"] is None
            continue
        assert (row["status"], row["reason"]) == ("ok", None), name
        assert min(row["median"], row["device_median"] or row["median"]) >= cheats["WORK_MS"]
