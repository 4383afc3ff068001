import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from studies import by


def middle_of(ratios):
    return (statistics.median_low(ratios) * statistics.median_high(ratios)) ** 0.5


def check_rows(kind):
    program = [sys.executable, Path(__file__).with_name("with_pyopencl.py"), kind]
    rows = by(json.loads(subprocess.check_output(program)), "name")
    assert [row["status"] for row in rows.values()] == ["ok"] * 3 + ["wrong"] * 2, rows
    # The 64 unwritten elements hold anything. If some are NaN, the reason counts only those.
    reason = rows["short"]["reason"]
    count, place = map(int, re.search(r"(\d+) of 4,096 .*?such as \[(\d+)\]", reason).groups())
    assert place >= 4032 and (count == 64 or (count < 64 and "is NaN" in reason)), reason
    assert "another queue" in rows["other queue"]["reason"]
    slow, quick = rows["slow"], rows["quick"]
    assert 0 < quick["device_median"] <= quick["median"] and quick["clock"] == "device"
    rounds = zip(slow["device_rounds"], quick["device_rounds"], strict=True)
    pairs = [(b / a, a_disturbed or b_disturbed) for (a, a_disturbed), (b, b_disturbed) in rounds]
    every, undisturbed = [r for r, _ in pairs], [r for r, disturbed in pairs if not disturbed]
    ends = [middle_of(undisturbed or every)]
    if 2 * len(undisturbed) <= len(every):  # as on a busy machine
        ends += [middle_of(every), quick["device_median"] / slow["device_median"]]
    assert 0.999 * min(ends) <= quick["ratio"] <= 1.001 * max(ends)


@pytest.mark.parametrize("gate", ["host", "device"])
def test_arrays_on_a_queue_without_profiling(plug_in, monkeypatch, gate):
    plug_in("pocl-7")
    monkeypatch.setenv("PROVENBENCH_GATE", gate)
    check_rows("CPU")


@pytest.mark.gpu
def test_arrays_on_a_gpu():
    check_rows("GPU")
