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


def write_trivial_study(root: Path, cases: int, processes: int) -> Path:
    """Make a study of `echo` commands. Each case also takes one warm-up process."""
    workload = {"command": "/bin/echo right {n}", "axes": {"n": list(range(cases))}}
    config = {"targets": {"cpu": {}}, "workloads": {"w": workload | {"check": {"stdout": "right"}}}}
    subprocess.run([BIN / "provenbench", "init", root], check=True, capture_output=True)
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
    (folder / "echo.py").write_text(REFRAME)
    # Serial, since timed work must not overlap.
    reframe: list[str | Path] = [BIN / "reframe", "-c", "echo.py", "-r", "--exec-policy=serial"]
    runs: dict[str, Callable[[], float]] = {
        "bare": lambda: statistics.mean(seconds(["/bin/echo", "right"], few) for _ in range(1000)),
        "reframe": lambda: seconds([*reframe, "--report-file=report.json"], folder),
        "few": lambda: seconds(sweep, few),
        "many": lambda: seconds(sweep, many),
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
    print(
        f"an added process: {added_s * 1e3:.2f} ms, {added_s / s['bare']:.1f}× the "
        f"{s['bare'] * 1e3:.2f} ms of `subprocess.run`\n"
        f"140 processes with tables and report: {s['few']:.1f} s, {s['few'] / s['reframe']:.2f} of "
        f"ReFrame's {s['reframe']:.1f} s\n"
        f"`--help`: {s['help']:.2f} s\n"
        f"a sweep with nothing to do: {s['idle']:.1f} s"
    )
