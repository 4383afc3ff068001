"""How often `compare --measure` and `bisect` are right about real programs, beside hyperfine.

    python benchmarks/noisy.py [--equal N] [--slower N] [--bisections N] [--workload W]

Each trial runs once on a quiet machine, and once beside bursts of load on every core.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

THRESHOLD, SECONDS, COMMITS = 0.02, 27, 32
"""Starting and storing take up to 3 s more."""


class Trial(NamedTuple):
    load: str
    question: str
    tool: str
    workload: str
    answer: str
    ratio: float | None
    seconds: float


def burst(cpu: int) -> None:
    """Work on one core for 50 to 500 ms, rest for as long, and so on."""
    os.sched_setaffinity(0, [cpu])
    data = bytearray(2**23)
    while True:
        end = time.monotonic() + random.uniform(0.05, 0.5)
        while time.monotonic() < end:
            data.reverse()
        time.sleep(random.uniform(0.05, 0.5))


@contextlib.contextmanager
def under(load: str) -> Iterator[None]:
    cpus = os.sched_getaffinity(0) if load == "bursts" else ()
    processes = [multiprocessing.Process(target=burst, args=(cpu,), daemon=True) for cpu in cpus]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()


class Repository:
    """A copy of benchmarks/noisy, whose commits do different amounts of work."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        shutil.copytree(Path(__file__).with_suffix(""), folder)
        self._git("init")

    def commit(self, percent: int | str) -> str:
        (self.folder / "percent").write_text(str(percent))
        self._git("add", "percent", "sort.c")
        self._git("commit", "--allow-empty", "-m", f"Do {percent}% of the work")
        return self._git("rev-parse", "HEAD")

    def provenbench(self, *words: str) -> tuple[Any, float]:
        """Return a command's JSON, and how long it took."""
        options = f"--threshold={THRESHOLD}", f"--seconds={SECONDS}", "--format=json"
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "provenbench", "-C", self.folder, *words, *options],
            capture_output=True,
        )
        if not done.stdout:
            sys.exit(done.stderr.decode())
        return json.loads(done.stdout), time.monotonic() - began

    def _git(self, *words: str) -> str:
        identity = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org"
        command = ["git", "-C", str(self.folder), *identity, *words]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()


def hyperfine(folder: Path, percent: int, seconds: float) -> tuple[float, float]:
    """Time two builds for about `seconds`, and return the ratio of the means and its `±`."""
    programs = [str(folder / name) for name in "ab"]
    for program, work in zip(programs, (100, percent), strict=True):
        subprocess.check_call(["cc", "-O2", f"-DPERCENT={work}", folder / "sort.c", "-o", program])

    def results(runs: int) -> list[dict[str, Any]]:
        options = "-N", "--warmup=3", f"--runs={runs}", f"--export-json={folder}/times.json"
        subprocess.run(["hyperfine", *options, *programs], capture_output=True, check=True)
        return list(json.loads((folder / "times.json").read_text())["results"])

    a, b = results(round(seconds / 2 / results(3)[0]["median"]))
    ratio = b["mean"] / a["mean"]
    return ratio, ratio * sum((side["stddev"] / side["mean"]) ** 2 for side in (a, b)) ** 0.5


def comparison(repository: Repository, load: str, workload: str, percent: int) -> Iterator[Trial]:
    sides = [f"commit={repository.commit(work)}" for work in (100, percent)]
    question = "equal" if percent == 100 else f"{percent - 100}% more"
    (row,), seconds = repository.provenbench("compare", *sides, "--measure", "--workload", workload)
    yield Trial(load, question, "provenbench", workload, row["verdict"], row["ratio"], seconds)
    if workload == "command":
        ratio, error = hyperfine(repository.folder, percent, seconds)
        answer = "same" if abs(ratio - 1) <= THRESHOLD else "worse" if ratio > 1 else "better"
        yield Trial(load, question, "hyperfine's ratio", workload, answer, ratio, seconds)
        if error > abs(abs(ratio - 1) - (THRESHOLD if answer == "same" else 0)):
            answer = "inconclusive"
        yield Trial(load, question, "hyperfine's ±", workload, answer, ratio, seconds)


def bisection(repository: Repository, load: str) -> Iterator[Trial]:
    """Plant a 5% step and a commit that does not build, each at a random place."""
    step, broken = random.sample(range(1, COMMITS + 1), 2)
    commits = [
        repository.commit("(" if place == broken else 105 if place >= step else 100)
        for place in range(COMMITS + 1)
    ]
    words = "bisect", "commit", commits[0], commits[-1], "--workload=command"
    found, seconds = repository.provenbench(*words)
    answer = found["status"]
    if answer == "found":
        answer = "right" if found["commit"] == commits[step] else "wrong commit"
    elif commits[step] in found["candidates"]:
        answer = "among the candidates"  # its parent is the commit that does not build
    yield Trial(load, "bisect", "provenbench", "command", answer, found["ratio"], seconds)


def trials(folder: Path, asked: argparse.Namespace, workloads: Sequence[str]) -> Iterator[Trial]:
    repository = Repository(folder)
    for workload in workloads:  # builds the environment and compiles the kernel
        list(comparison(repository, "quiet", workload, 200))
    for number in range(max(asked.equal, asked.slower, asked.bisections)):
        for load in ("quiet", "bursts"):
            with under(load):
                for count, percent in ((asked.equal, 100), (asked.slower, 104)):
                    for workload in workloads if number < count else ():
                        yield from comparison(repository, load, workload, percent)
                if number < asked.bisections:
                    yield from bisection(repository, load)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, count in (("equal", 17), ("slower", 4), ("bisections", 5)):
        parser.add_argument(f"--{name}", type=int, default=count, help="trials under each load")
    parser.add_argument("--workload", action="append")
    asked, done = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        workloads = asked.workload or ["command", "numpy", "opencl"]
        for trial in trials(Path(scratch, "study"), asked, workloads):
            print(*trial, sep="\t", file=sys.stderr)
            done.append(trial)
    groups = pd.DataFrame(done).groupby(["question", "tool", "workload", "load"])
    answers = groups["answer"].value_counts().unstack(fill_value=0)
    print(answers.join(groups["seconds"].agg(["median", "max"]).round(1)).to_string())


if __name__ == "__main__":
    main()
