import shutil
import subprocess
import sys

import pytest
from studies import by, lacking

from provenbench.analysis.compare.comparison import compare
from provenbench.analysis.compare.selections import Selection
from provenbench.model.job import COUNTED
from provenbench.records.evidence import Entry
from provenbench.worker.supervision import counting
from provenbench.worker.supervision.children import Finished

PAGE_FAULTS = 1, 2
LOOP = """
    #include <stdlib.h>
    int main(int count, char **words) {
        long n = atol(words[1]);
        __asm__ volatile("1: dec %0; jnz 1b" : "+r"(n));
    }
"""


def holding(mib):
    return [sys.executable, "-S", "-c", f"import time; x = b'x' * ({mib} << 20); time.sleep(0.1)"]


def test_cpu_time_and_peak_memory(study):
    entry = {"command": holding("{mib}"), "check": "none", "axes": {"mib": [1, 65]}}
    study.configure({"w": entry | {"metric": ["time", "cpu-time", "peak-memory"]}})
    rows = by(study.measure(), "mib", "metric")
    assert 0 < rows[1, "cpu-time"]["median"] < rows[1, "time"]["median"] - 95
    small, large = rows[1, "peak-memory"], rows[65, "peak-memory"]
    assert (small["unit"], large["median"] - small["median"]) == ("MiB", pytest.approx(64, abs=1))


@pytest.mark.system
@pytest.mark.parametrize(
    ("script", "loops"),
    [("exec {study}/loop {n}", 1), ("{study}/loop {n}; {study}/loop {n}; :", 2)],
)
def test_valgrind_counts_every_instruction_once(study, monkeypatch, script, loops):
    if not shutil.which("valgrind"):
        lacking("Valgrind")
    monkeypatch.setenv("PROVENBENCH_COUNTER", "valgrind")
    subprocess.check_call(["cc", study.write("loop.c", LOOP), "-o", study.root / "loop"])
    entry = {"command": ["sh", "-c", script], "check": "none", "metric": "instructions"}
    study.configure({"w": entry | {"axes": {"n": [1_000_000, 2_000_000]}}})
    fewer, more = study.measure()
    assert more["median"] - fewer["median"] == pytest.approx(loops * 2_000_000, abs=1000)
    assert "counted_by=valgrind" in more["details"]
    (row,) = study.json("compare", "n", "--measure")
    assert (row["verdict"], row["pairs"]) == ("worse", 3)


def test_the_kernel_counts_a_program_and_its_children():
    """CI's machines have no hardware counters, so this takes the same path with page faults."""

    def faults(mib):
        def run():
            touch = f"import mmap; m = mmap.mmap(-1, {mib} << 20); m[::4096] = bytes({mib} << 8)"
            subprocess.check_call(["sh", "-c", '"$@"; :', "sh", sys.executable, "-S", "-c", touch])
            return Finished()

        return counting.by_hardware(run, PAGE_FAULTS)[1]

    try:
        assert faults(41) - faults(1) == pytest.approx(40 * 256, rel=0.02)
    except PermissionError:
        pytest.skip("this kernel allows no perf events")


def test_counts_of_two_counters_never_pair(real_record):
    def side(method):
        metrics = {
            n: m.model_copy(update={"method": method}) for n, m in real_record.metrics.items()
        }
        record = real_record.model_copy(update={"metrics": metrics, "id": method})
        return Selection(method, [Entry(record, "cpu", "current")], [], None, True)

    (found,) = compare(*map(side, COUNTED.values()), same_work=True)
    assert found.outcome.verdict == "incomparable" and "Valgrind" in found.reason
