"""Other work is seen, and a program's own sleep and threads are not taken for it."""

import contextlib
import os
import subprocess
import sys

import pytest
from studies import GPU, HOST, SAXPY, TINY_GEMM

from provenbench.analysis.intervals import Measured, unpaired_estimate
from provenbench.analysis.verdict import judge
from provenbench.worker.timing import scheduling

CPU = min(os.sched_getaffinity(0))
SPIN = "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done"
WATCHFUL = {"processes": 2, "disturbance": 0.05}


@contextlib.contextmanager
def running(*words):
    # The scheduler shares a CPU evenly between sessions.
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("kind", ["command", "children", "python"])
def test_a_figure_that_stayed_disturbed_says_so(study, kind):
    script = SPIN if kind == "command" else f"({SPIN}); true"
    entry = {"command": ["taskset", "-c", str(CPU), "sh", "-c", script], "check": "none"}
    if kind == "python":
        study.write("w.py", f"{SAXPY}\n    import os; os.sched_setaffinity(0, [{CPU}])")
        entry = {"uses": "w.py", "protocol": {"seconds": 0.3}}
    study.configure({"w": entry}, protocol=WATCHFUL)
    rival = "taskset", "-c", str(CPU), "sh", "-c", "echo; while :; do :; done"
    with running(*rival), running(*rival):
        (row,) = study.measure()
    assert (row["processes"], row["disturbed"]) == (2, 1)
    (record,) = study.records()
    losses = [process.lost for process in [*record.processes, *record.set_aside]]
    assert all(lost["cpu"] > 0.2 for lost in losses), losses
    if kind == "command":
        assert "disturbed" in study.command("results").stdout
        (finding,) = (found for found in study.json("diagnose") if found["kind"] == "busy")
        assert "waiting for a CPU" in finding["sentence"]


LATE_SUPERVISOR = """
import sys, time
from provenbench.worker.supervision import children

def late_tail(*arguments, tail=children.Tail):
    time.sleep(0.1)
    return tail(*arguments)

if sys.argv[1] == "true":
    children.Tail = late_tail
else:
    children.thread_waited_s = iter([0, 0.2]).__next__
print(children.run(sys.argv[1:], ".", 60).lost.get("cpu", 0))
"""


@pytest.mark.parametrize("words", [["true"], ["sleep", "0.2"]], ids=["to start", "to wake"])
def test_a_supervisor_that_reads_the_clock_late_disturbs_the_command(words):
    with running("sh", "-c", "echo; while :; do :; done"):
        lost = subprocess.check_output([sys.executable, "-c", LATE_SUPERVISOR, *words])
    assert float(lost) > 0.2


@pytest.mark.system
def test_disturbed_turns_are_left_out_of_a_pair(study):
    """The rival takes the CPU for some turns, and rests during others."""
    study.write("w.py", f"{SAXPY}\n    import os; os.sched_setaffinity(0, [{CPU}])")
    entry = {"uses": "w.py", "protocol": {"seconds": 0.3, "disturbance": 0.05}}
    study.configure({"w": entry}, {"a": HOST, "b": HOST})
    script = f"echo; while :; do {SPIN}; sleep 0.05; done"
    with running("taskset", "-c", str(CPU), "sh", "-c", script):
        study.json("compare", "a", "b", "--measure", "--threshold=9000%")
    turns = [ms for r in study.records() for p in r.processes for ms in p.turns["time"]]
    assert None in turns and any(turns)


def test_a_program_that_sleeps_is_not_disturbed(study):
    study.configure({"w": {"command": "sleep 0.5", "check": "none"}}, protocol=WATCHFUL)
    (row,) = study.measure()
    assert "disturbed" not in row["details"] and row["processes"] == 2


@pytest.mark.parametrize(
    ("own_s", "waited_s", "idle", "stolen", "lost"),
    [
        pytest.param(0.01, 0, 199, 0, {}, id="sleeps"),
        pytest.param(2, 6, 0, 0, {}, id="eight threads"),
        pytest.param(1, 0, 0, 0, {}, id="others on another core"),
        pytest.param(0.5, 0.5, 0, 0, {"cpu": 0.5}, id="shares its core"),
        pytest.param(0.5, 0.001, 0, 0, {"cpu": 0.001}, id="waits for a millisecond"),
        pytest.param(1, 7, 0, 0, {"cpu": 0.5}, id="eight threads and others"),
        pytest.param(0.79, 0, 100, 21, {"steal": 0.2}, id="stolen"),
    ],
)
def test_what_counts_as_lost(monkeypatch, own_s, waited_s, idle, stolen, lost):
    """One second on two cores. The machine's counters are in hundredths of a second."""

    def snapshot(at_s, own_s, idle, stolen):
        total = f"0 0 0 {idle} 0 0 0 {stolen}".encode()
        lines = {b"cpu": total, b"cpu0": b"", b"cpu1": b"", b"procs_running": b"2"}
        return scheduling.Snapshot(at_s, own_s, 0, lines)

    monkeypatch.setattr(scheduling.Snapshot, "now", lambda: snapshot(1, own_s, idle, stolen))
    losses = scheduling.Losses()
    losses.add(snapshot(0, 0, 0, 0), scheduling.Threads(own_s, waited_s), {0, 1})
    assert losses.lost == lost


@pytest.mark.parametrize(
    ("own_s", "idle", "is_disturbed"),
    [
        pytest.param(0.25, 0, True, id="three rivals on its core"),
        pytest.param(0.25, 75, False, id="the rivals are on another core"),
        pytest.param(0.01, 0, False, id="sleeps"),
    ],
)
def test_children_that_were_pinned_on_a_busy_machine(monkeypatch, own_s, idle, is_disturbed):
    """One second on one of 16 busy cores. Only one core has a queue, of three tasks."""

    def snapshot(at_s, own_s, idle):
        lines = {f"cpu{n}".encode(): b"0 0 0 0 0 0 0 0" for n in range(16)}
        lines |= {b"cpu0": f"0 0 0 {idle} 0 0 0 0".encode(), b"procs_running": b"19"}
        return scheduling.Snapshot(at_s, own_s, at_s / 16, lines)

    monkeypatch.setattr(scheduling.Snapshot, "now", lambda: snapshot(1, own_s, idle))
    losses = scheduling.Losses()
    losses.add(snapshot(0, 0, 0), scheduling.Threads(), {0})
    assert (losses.lost.get("cpu", 0) > 0.05) == is_disturbed


@pytest.mark.parametrize(("still_running", "lost"), [(b"1", {}), (b"2", {"cpu": 0.125})])
def test_a_short_turn_is_disturbed_only_if_other_work_is_seen(monkeypatch, still_running, lost):
    """In 10 ms on two cores, the machine's counters round 2.5 ms of idling down to nothing."""

    def snapshot(at_s, own_s, running):
        lines = {b"cpu": b"0 0 0 0 0 0 0 0", b"cpu0": b"", b"cpu1": b"", b"procs_running": running}
        return scheduling.Snapshot(at_s, own_s, 0, lines)

    later = iter([snapshot(0.01, 0.0175, b"2"), snapshot(0.011, 0.0175, still_running)])
    monkeypatch.setattr(scheduling.Snapshot, "now", later.__next__)
    losses = scheduling.Losses()
    losses.add(snapshot(0, 0, b"2"), scheduling.Threads(0.0175, 0.004), {0, 1})
    assert losses.lost == lost


def test_a_disturbed_figure_decides_nothing_unaided():
    a = Measured(row_medians=[1, 1.01, 0.99])
    b = Measured(row_medians=[2, 2.01, 1.99], stayed_disturbed=True)
    assert judge(unpaired_estimate(a, b), "lower") == (2, None, None, "inconclusive", None)


@pytest.mark.gpu
def test_another_process_on_the_gpu(study):
    hog = "import torch\nx = torch.ones(4096, 4096).cuda()\nprint(flush=True)\nwhile True: x @ x"
    study.configure({"gemm": TINY_GEMM}, {"gpu": GPU}, WATCHFUL)
    with running(sys.executable, "-c", hog):
        (row,) = study.measure()
    assert "disturbed" in row["details"]
    assert [process.lost["gpu"] for process in study.records()[0].processes] == [1, 1]
