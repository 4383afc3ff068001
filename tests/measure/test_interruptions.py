"""No process outlives a command that measures, and a suspension does not spend its time."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from studies import SAXPY, wait_until

from provenbench.measure.budget import Budget

HANGS = "sh -c 'echo $$ > {pids}; exec sleep 9999'"


@contextlib.contextmanager
def started(study, *words):
    command = [sys.executable, "-m", "provenbench", *words]
    with subprocess.Popen(command, cwd=study.root, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def hanging(pids):
    wait_until(lambda: pids.exists() and pids.read_text().endswith("\n"))
    return psutil.Process(int(pids.read_text()))


def assert_all_end(processes):
    def running():
        ids = {process.pid for process in processes if process.is_running()}
        return [
            p
            for p in psutil.process_iter(["status"])
            if p.pid in ids and p.info["status"] != "zombie"
        ]

    deadline = time.monotonic() + 60
    while running() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert running() == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_first_run_of_same_output_ends_with_the_command(study, tmp_path, stop):
    first = HANGS.format(pids=tmp_path / "pid")
    with started(study, "time", first, "true", "--same-output") as command:
        sleeper = hanging(tmp_path / "pid")
        command.send_signal(stop)
        command.wait()
    assert_all_end([sleeper])


def test_an_endless_output_is_ended_at_the_limit(study):
    said = study.command("time", "yes", "yes y", "--same-output", status=2).stderr
    assert "`yes` prints over 32 MiB" in said
    _, endless = study.json("time", "echo y", "yes", "--same-output", "--runs", 1, status=1)
    assert (endless["status"], "over 32 MiB" in endless["reason"]) == ("wrong", True)


@pytest.mark.parametrize("kind", ["command", "python"])
def test_processes_end_when_their_supervisor_is_killed(study, tmp_path, kind):
    """With a Python workload, the other side's process is stopped at that moment."""
    pids = tmp_path / "pid"
    entry = {"command": HANGS.format(pids=pids), "check": "none"}
    if kind == "python":
        hang = f"os.system({HANGS.format(pids=pids)!r})"
        study.write("saxpy.py", f"{SAXPY}            import os; {hang}\n")
        entry = {"uses": "saxpy.py"}
    study.configure({"w": entry | {"axes": {"n": [10, 20]}}})
    with started(study, "compare", "n", "--measure") as command:
        hanging(pids)
        descendants = psutil.Process(command.pid).children(recursive=True)
        if kind == "python":
            wait_until(lambda: any("stop" in process.status() for process in descendants))
        (supervisor,) = psutil.Process(command.pid).children()
        supervisor.kill()
        assert "stopped early" in command.communicate()[1]
    assert_all_end(descendants)


def test_time_under_ctrl_z_is_not_spent():
    code = f"""
import time
from {Budget.__module__} import Budget
budget = Budget(2)
with budget.spending():
    print(flush=True)
    input()
print(budget.has_cut_short, budget.left_s > 0)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        os.kill(process.pid, signal.SIGSTOP)
        time.sleep(2.2)
        os.kill(process.pid, signal.SIGCONT)
        assert process.communicate("\n")[0] == "False True\n"
