"""Nothing that a command started outlives it."""

import contextlib
import signal
import subprocess
import sys

import psutil
import pytest
from studies import wait_until


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def sleeping(study, tmp_path, monkeypatch, *words):
    """Start provenbench, and yield it with its descendants once the workload has begun."""
    monkeypatch.setenv("NAP", "3000")
    monkeypatch.setenv("BEGAN", str(tmp_path / "began"))
    call = [sys.executable, "-m", "provenbench", *words]
    with subprocess.Popen(call, cwd=study.root, stdin=subprocess.DEVNULL) as command:
        wait_until(lambda: (tmp_path / "began").exists() or command.poll() is not None)
        descendants = psutil.Process(command.pid).children(recursive=True)
        try:
            yield command, descendants
            wait_until(lambda: not any(map(is_alive, descendants)))
        finally:
            for process in filter(is_alive, descendants):
                process.kill()


@pytest.fixture
def napping(study):
    script = 'touch "${BEGAN:-began}"; exec sleep "${NAP:-0}"'
    return study.configure({"w": {"command": ["sh", "-c", script], "check": "none"}})


@pytest.mark.system
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_reproduce_ends_its_sweep(napping, tmp_path, monkeypatch, number):
    napping.measure()
    napping.command("bundle", "--output", "b.zip")
    words = "reproduce", "b.zip", "here", "--yes", "--unconfined"
    with sleeping(napping, tmp_path, monkeypatch, *words) as (command, descendants):
        assert len(descendants) >= 4  # Snakemake, the job, the supervisor and the workload
        command.send_signal(number)
    assert not list(napping.root.glob("here/results/records/cpu/w/*"))


def test_job_ends_when_the_program_that_snakemake_started_is_killed(napping, tmp_path, monkeypatch):
    with sleeping(napping, tmp_path, monkeypatch, "run") as (command, descendants):
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):  # the first kill ends the others
                if any(word.endswith("scripts/measure.py") for word in process.cmdline()):
                    process.kill()
    assert (command.returncode, napping.records()) == (1, [])
