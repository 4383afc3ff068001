"""How soon, and how often rightly, real programs get a verdict, beside hyperfine.

    python benchmarks/noisy.py [--equal N] [--slower N] [--bisections N] [--workload W]
                               [--other PROVENBENCH] [--peers N]

Each trial runs once on a quiet machine, and once beside bursts of load on every core. `--other`
names the command of another release. That release and hyperfine take part in the first N trials.
"""

import argparse
import contextlib
import itertools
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

import numpy as np
import pandas as pd

import provenbench as pb

THRESHOLD, SECONDS, COMMITS = 0.02, 27, 32
THIS_RELEASE = sys.executable, "-m", "provenbench"
SHORT_COMMANDS = "sleep 0.002", "sleep 0.008"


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

    def __init__(self, folder: Path, tool: str, command: Sequence[str]) -> None:
        self.folder, self.tool, self._command = folder, tool, command
        shutil.copytree(Path(__file__).with_suffix(""), folder)
        self._git("init")
        self.baseline = self.commit(100)
        self.candidates = {"equal": self.commit(100), "4% more": self.commit(104)}

    def commit(self, percent: int | str) -> str:
        (self.folder / "percent").write_text(str(percent))
        self._git("add", "percent", "sort.c")
        self._git("commit", "--allow-empty", "-m", f"Do {percent}% of the work")
        return self._git("rev-parse", "HEAD")

    def run(self, *words: str) -> tuple[Any, float]:
        """Return a command's JSON, and how long the command took."""
        began = time.monotonic()
        done = subprocess.run(
            [*self._command, "-C", self.folder, *words, "--format=json"], capture_output=True
        )
        if not done.stdout:
            sys.exit(done.stderr.decode())
        return json.loads(done.stdout), time.monotonic() - began

    def decide(self, *words: str, threshold: float = THRESHOLD) -> tuple[Any, float]:
        return self.run(*words, f"--threshold={threshold}", f"--seconds={SECONDS}")

    def compare(
        self, workload: str, question: str, load: str, threshold: float = THRESHOLD
    ) -> Trial:
        sides = f"commit={self.baseline}", f"commit={self.candidates[question]}"
        words = "compare", *sides, "--measure", f"--workload={workload}"
        (row,), seconds = self.decide(*words, threshold=threshold)
        return Trial(load, question, self.tool, workload, row["verdict"], row["ratio"], seconds)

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

    a, b = results(max(10, round(seconds / 2 / results(3)[0]["median"])))
    ratio = b["mean"] / a["mean"]
    return ratio, ratio * sum((side["stddev"] / side["mean"]) ** 2 for side in (a, b)) ** 0.5


def beside_hyperfine(folder: Path, ours: Trial) -> Iterator[Trial]:
    """Give hyperfine as long as provenbench took, and read its ratio without and with its `±`."""
    ratio, error = hyperfine(folder, 100 if ours.question == "equal" else 104, ours.seconds)
    answer = "same" if abs(ratio - 1) <= THRESHOLD else "worse" if ratio > 1 else "better"
    yield ours._replace(tool="hyperfine's ratio", answer=answer, ratio=ratio)
    if error > abs(abs(ratio - 1) - (THRESHOLD if answer == "same" else 0)):
        answer = "inconclusive"
    yield ours._replace(tool="hyperfine's ±", answer=answer, ratio=ratio)


def short_commands(repositories: Sequence[Repository], load: str) -> Iterator[Trial]:
    """Time two short commands that clearly differ, with each tool's defaults."""
    for repository in repositories:
        (_, row), seconds = repository.run("time", *SHORT_COMMANDS)
        yield Trial(load, "time", repository.tool, "sleep", row["verdict"], row["ratio"], seconds)
    if repositories[1:]:
        began = time.monotonic()
        subprocess.run(["hyperfine", "-N", *SHORT_COMMANDS], capture_output=True, check=True)
        yield Trial(load, "time", "hyperfine", "sleep", "timed", None, time.monotonic() - began)


def equal_functions(load: str) -> Trial:
    def softmax(x: Any) -> Any:
        powers = np.exp(x - x.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    rows, began = random.choice([1, 10, 100]), time.monotonic()
    functions = {"a": softmax, "b": lambda x: softmax(x)}
    table = pb.bench(functions, lambda rng: (rng.random((rows, 4096), np.float32),), softmax)
    verdict, ratio = table["verdict"][1], table["ratio"][1]
    return Trial(load, "equal", "provenbench", "bench", verdict, ratio, time.monotonic() - began)


def bisection(repository: Repository, load: str) -> Trial:
    """Plant a 5% step and a commit that does not build, each at a random place."""
    step, broken = random.sample(range(1, COMMITS + 1), 2)
    commits = [
        repository.commit("(" if place == broken else 105 if place >= step else 100)
        for place in range(COMMITS + 1)
    ]
    words = "bisect", "commit", commits[0], commits[-1], "--workload=command"
    found, seconds = repository.decide(*words)
    answer = found["status"]
    if answer == "found":
        answer = "right" if found["commit"] == commits[step] else "wrong commit"
    elif commits[step] in found["candidates"]:
        answer = "among the candidates"  # its parent is the commit that does not build
    return Trial(load, "bisect", repository.tool, "command", answer, found["ratio"], seconds)


def trials(folder: Path, asked: argparse.Namespace) -> Iterator[Trial]:
    ours = Repository(folder / "this", "provenbench", THIS_RELEASE)
    others = [Repository(folder / "other", "other release", [asked.other])] if asked.other else []
    chosen = asked.workload or ["command", "numpy", "opencl", "time", "bench"]
    workloads = [name for name in chosen if name not in ("time", "bench")]
    for repository, workload in itertools.product([ours, *others], workloads):
        for question in ours.candidates:  # builds each commit, and compiles the kernel
            repository.compare(workload, question, "quiet", threshold=0.9)
    counts = {"equal": asked.equal, "4% more": asked.slower}
    for number, load in itertools.product(range(max(counts.values())), ("quiet", "bursts")):
        has_peers = number < asked.peers
        repositories = [ours, *others] if has_peers else [ours]
        questions = [question for question, count in counts.items() if number < count]
        with under(load):
            for question, workload in itertools.product(questions, workloads):
                done = [repository.compare(workload, question, load) for repository in repositories]
                yield from done
                if has_peers and workload == "command":
                    yield from beside_hyperfine(ours.folder, done[0])
            if "time" in chosen and number < asked.slower:
                yield from short_commands(repositories, load)
            if "bench" in chosen:
                yield from (equal_functions(load) for _ in range(2))
            if number < asked.bisections:
                yield bisection(ours, load)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, count in (("equal", 25), ("slower", 10), ("bisections", 3), ("peers", 3)):
        parser.add_argument(f"--{name}", type=int, default=count, help="trials under each load")
    parser.add_argument("--workload", action="append", help="a workload, `time` or `bench`")
    parser.add_argument("--other", metavar="PROVENBENCH")
    asked, done = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for trial in trials(Path(scratch), asked):
            print(*trial, sep="\t", file=sys.stderr)
            done.append(trial)
    groups = pd.DataFrame(done).groupby(["question", "tool", "workload", "load"])
    answers = groups["answer"].value_counts().unstack(fill_value=0)
    print(answers.join(groups["seconds"].agg(["median", "max"]).round(1)).to_string())


if __name__ == "__main__":
    main()
