"""Measure the harness's own cost: of a small sweep, a figure, an import and each added process.

    python benchmarks/overhead.py --beside OTHER/bin/provenbench --commands-only

The part that `--commands-only` leaves out takes minutes, and needs `pip install '.[benchmarks]'`.
It sets the processes beside a bare `subprocess.run`, and beside ReFrame on the same work.
"""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent
CASES, ADDED_FIGURES = 20, 4
FOUR_ROWS = "n,time (ms)\n1,2.5\n2,3.5\n3,4.5\n4,5.5\n"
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


def time_commands(provenbench: Path, folder: Path) -> dict[str, float]:
    """Time one release's commands, each in a study of its own."""

    def sweep(name: str, figures: int) -> float:
        workload: dict[str, object] = {"command": "/bin/echo right", "check": {"stdout": "right"}}
        if figures:  # each of these is drawn as PNG, SVG and PDF
            workload["figures"] = [{"title": f"Figure {number}"} for number in range(figures)]
        config = {"workloads": {"w": workload}, "protocol": {"processes": 6, "disturbance": 1}}
        (folder / name / "config").mkdir(parents=True)
        (folder / name / "config/config.yaml").write_text(yaml.dump(config))
        return seconds([provenbench, "run"], folder / name)

    (folder / "rows.csv").write_text(FOUR_ROWS)
    (folder / "empty").mkdir()
    added_s = sweep("more", 1 + ADDED_FIGURES) - sweep("one", 1)
    return {
        "a sweep of one trivial case, with its report": sweep("trivial", 0),
        "each added figure": added_s / ADDED_FIGURES,
        "`import` of four rows": seconds([provenbench, "import", "../rows.csv"], folder / "empty"),
    }


def time_processes(folder: Path) -> dict[str, float]:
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


def medians(rounds: int, *timers: Callable[[Path], dict[str, float]]) -> list[dict[str, float]]:
    """Run the timers in turn, each in a new folder, and return the median times of each."""
    times: list[list[dict[str, float]]] = [[] for _ in timers]
    for _ in range(rounds):
        for timer, taken in zip(timers, times, strict=True):
            with tempfile.TemporaryDirectory() as scratch:
                taken.append(timer(Path(scratch)))
    return [{n: statistics.median(row[n] for row in taken) for n in taken[0]} for taken in times]


def print_commands(rounds: int, beside: Path | None) -> None:
    releases = [BIN / "provenbench", *([beside.absolute()] if beside else [])]
    ours, *others = medians(rounds, *(functools.partial(time_commands, p) for p in releases))
    for name, time_s in ours.items():
        ratios = (
            f", {time_s / t[name]:.2f} of the other release's {t[name]:.2f} s" for t in others
        )
        print(f"{name}: {time_s:.2f} s{''.join(ratios)}", flush=True)


def print_processes(rounds: int) -> None:
    (s,) = medians(rounds, time_processes)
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--beside", type=Path, help="another release's `provenbench` executable")
    parser.add_argument("--commands-only", action="store_true", help="leave out the processes")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print_commands(given.rounds, given.beside)
    if not given.commands_only:
        print_processes(given.rounds)
