"""Measure the harness's own cost, beside a bare `subprocess.run` and ReFrame on the same work.

pip install '.[benchmarks]' && python benchmarks/overhead.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent
CASES, ROUNDS = 20, 5
REFRAME = """
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class Echo(rfm.RunOnlyRegressionTest):
    n = parameter(range(140))
    valid_systems = valid_prog_environs = ["*"]
    executable, executable_opts = "/bin/echo", ["right"]

    @sanity_function
    def is_right(self):
        return sn.assert_found("right", self.stdout)
"""
NEGATION = """
import numpy as np
from provenbench import Workload

class Negation(Workload):
    n: int

    def inputs(self, rng):
        return {"x": rng.random(self.n + 1)}

    def reference(self, x):
        return {"out": -x}

    def run(self, x, out):
        np.negative(x, out=out)
"""


def write_trivial_study(root: Path, cases: int, processes: int, *, python: bool = False) -> Path:
    """Make a study of `echo` commands or of numpy calls. Each case also takes a warm-up process."""
    subprocess.run([BIN / "provenbench", "init", root], check=True, capture_output=True)
    workload: dict[str, object] = {"command": "/bin/echo right {n}", "check": {"stdout": "right"}}
    if python:
        (root / "negation.py").write_text(NEGATION)
        workload = {"uses": "negation.py", "protocol": {"seconds": 0.001}}
    workload["axes"] = {"n": list(range(cases))}
    config = {"targets": {"cpu": {}}, "workloads": {"w": workload}}
    (root / "config/config.yaml").write_text(
        yaml.dump(config | {"protocol": {"processes": processes}})
    )
    return root


def seconds(words: Sequence[str | Path], folder: Path) -> float:
    began = time.perf_counter()
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def one_round(folder: Path) -> dict[str, float]:
    sweep: list[str | Path] = [BIN / "snakemake", "--cores", "2"]
    few = write_trivial_study(folder / "few", CASES, 6)
    many = write_trivial_study(folder / "many", CASES, 106)
    few_python = write_trivial_study(folder / "few-python", CASES, 2, python=True)
    many_python = write_trivial_study(folder / "many-python", CASES, 12, python=True)
    fresh_python = [sys.executable, "-c", "import numpy"]
    (folder / "echo.py").write_text(REFRAME)
    # Serial, since timed work must not overlap.
    reframe: list[str | Path] = [BIN / "reframe", "-c", "echo.py", "-r", "--exec-policy=serial"]
    runs: dict[str, Callable[[], float]] = {
        "bare": lambda: statistics.mean(seconds(["/bin/echo", "right"], few) for _ in range(1000)),
        "reframe": lambda: seconds([*reframe, "--report-file=report.json"], folder),
        "few": lambda: seconds(sweep, few),
        "many": lambda: seconds(sweep, many),
        "fresh python": lambda: statistics.mean(seconds(fresh_python, few) for _ in range(10)),
        "few python": lambda: seconds(sweep, few_python),
        "many python": lambda: seconds(sweep, many_python),
        "idle": lambda: seconds(sweep, few),
        "help": lambda: seconds([BIN / "provenbench", "--help"], few),
    }
    return {name: run() for name, run in runs.items()}


if __name__ == "__main__":
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append(one_round(Path(scratch)))
    s = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
    added_s = (s["many"] - s["few"]) / (100 * CASES)
    python_s = (s["many python"] - s["few python"]) / (10 * CASES)
    print(
        f"an added process: {added_s * 1e3:.2f} ms, {added_s / s['bare']:.1f}× the "
        f"{s['bare'] * 1e3:.2f} ms of `subprocess.run`\n"
        f"an added process of a Python workload: {python_s * 1e3:.0f} ms, "
        f"{python_s / s['fresh python']:.2f} of the {s['fresh python'] * 1e3:.0f} ms "
        "that Python takes to start and import numpy\n"
        f"140 processes with tables and report: {s['few']:.1f} s, {s['few'] / s['reframe']:.2f} of "
        f"ReFrame's {s['reframe']:.1f} s\n"
        f"`--help`: {s['help']:.2f} s\n"
        f"a sweep with nothing to do: {s['idle']:.1f} s"
    )
