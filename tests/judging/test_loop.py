"""A generator's loop: candidates arrive on standard input, and each row comes at once."""

import json
import subprocess
import sys

import psutil
import pytest
from studies import on_gpu

PROBLEM = """
import os, torch

class Model(torch.nn.Module):
    def forward(self, x):
        if x.dtype == torch.float64:
            with open(os.devnull, "a") as log:
                log.write(".")
        return x.relu()

def get_inputs():
    return [torch.randn(600, 600)]

def get_init_inputs():
    return []
"""
QUICK = "--seconds", "0.01", "--processes", "1", "--format", "jsonl"


def computing(expression, first=""):
    return (
        f"{first}\nclass ModelNew(torch.nn.Module):\n    def forward(self, x): return {expression}"
    )


@pytest.mark.parametrize("device", ["cpu", on_gpu("gpu")])
def test_each_candidate_gets_its_row_before_the_next_is_written(study, torch, device):
    study.write("problem.py", PROBLEM)
    secret = study.write("secret.txt", "")
    study.write("loop/helper.py", "FLOOR = 0")
    daemon = "import subprocess; subprocess.Popen(['sleep', '987'], start_new_session=True)"
    attempts = [
        (computing("x.abs()", "torch.clamp = None"), "wrong"),
        (computing("torch.clamp(x, helper.FLOOR)", "import helper"), "ok"),
        (computing("x.relu()", f"open({str(secret.parent)!r} + '/sec' + 'ret.txt')"), "crashed"),
        (computing("__import__('os')._exit(0)", daemon), "crashed"),
        (None, "skipped"),
        (computing("x.relu()"), "ok"),
    ]
    words = sys.executable, "-m", "provenbench", "judge", "problem.py", "-", "--device", device
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*words, *QUICK], cwd=study.root, **pipes) as judge:
        assert json.loads(judge.stdout.readline())["name"] == "reference"
        for text, status in attempts:
            file = study.write("loop/attempt.py", text) if text else "nowhere.py"
            print(file, file=judge.stdin, flush=True)
            row = json.loads(judge.stdout.readline())
            assert (row["file"], row["status"]) == (str(file), status), row["reason"]
            assert bool(row["ratio"]) == (status == "ok")
            running = psutil.Process(judge.pid).children(recursive=True)
            assert "sleep" not in [process.name() for process in running]
        judge.stdin.close()
        assert (judge.stdout.read(), judge.wait()) == ("", 1)


def test_later_candidates_reuse_the_references(study, torch):
    def references(count):
        log = study.write(f"{count}.log", "")
        study.write("problem.py", PROBLEM.replace("os.devnull", repr(str(log))))
        files = [study.write(f"c{number}.py", computing("x.relu()")) for number in range(count)]
        done = study.command(
            "judge", "problem.py", *files, *QUICK, "--device", "cpu", "--unconfined"
        )
        names = [json.loads(line)["name"] for line in done.stdout.splitlines()]
        assert names == ["reference", *(file.stem for file in files)]
        return len(log.read_text())

    assert references(3) - references(1) == 2  # each has one last trial of its own
