"""Kills real sweeps at seeded moments, and checks after each that nothing is lost or left behind.

    python benchmarks/soak.py [--kills 100] [--seed 0]

Each study starts with an empty cache, and takes Docker and a prefix in turn.
"""

import argparse
import collections
import contextlib
import csv
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil
import yaml
from PIL import Image

from provenbench.environments.docker_engine import engine

CASES = 60
# What changes under `results` once a stage has begun, and about how many seconds it lasts.
STAGES = {
    "start": (None, 1.5),
    "environment": ("logs/environment/*", 6),
    "build": ("builds/*", 0.3),
    "measure": (".journals/*/*/*", 1),
    "tables": ("logs/summary.log", 0.3),
    "report": ("logs/figures/*", 1),
}
ORDER = ["start", *["environment"] * 2, "build", *["measure"] * 4, "tables", "report", "report"]
BENCH = '#!/bin/sh\nsleep 0.01; echo "took $1 ms"\n'


class Soak:
    def __init__(self, root: Path, target: dict[str, str], rng: random.Random) -> None:
        self.root, self._rng = root, rng
        self._records: dict[Path, bytes] = {}
        workload = {
            "build": {"command": ["sh", "-c", "sleep 0.3; cp bench built"], "source": "source"},
            "command": "{build}/built {n}",
            "axes": {"n": list(range(1, CASES + 1))},
            "metric": {"pattern": r"took (\S+) ms", "unit": "ms"},
            "check": {"stdout": "took {n} ms"},
        }
        config = {"targets": {"cpu": target}, "workloads": {"w": workload}}
        self._variables = os.environ | {"PROVENBENCH_CACHE": f"{root}-cache", "SOAK": str(root)}
        self.command("provenbench", "init", str(root))
        (root / "config/config.yaml").write_text(yaml.dump(config | {"protocol": {"processes": 3}}))
        (root / "source").mkdir()
        (root / "source/bench").write_text(BENCH)
        (root / "source/bench").chmod(0o755)

    def command(self, module: str, *words: str) -> str:
        self.root.mkdir(exist_ok=True)
        call = [sys.executable, "-m", module, *words]
        done = subprocess.run(
            call, cwd=self.root, env=self._variables, capture_output=True, text=True
        )
        require(not done.returncode and "damaged" not in done.stderr, done.stderr)
        return done.stdout

    def kill(self, stage: str, number: signal.Signals, *, group: bool) -> bool:
        """False if the sweep came to its end first. Ctrl-C is SIGINT to the group."""
        pattern, span_s = STAGES[stage]
        began = time.time()
        with subprocess.Popen(
            [sys.executable, "-m", "snakemake", "--cores", "2"],
            cwd=self.root,
            env=self._variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as sweep:
            wait(lambda: sweep.poll() is not None or self._has_written(pattern, began), 600)
            time.sleep(self._rng.uniform(0, span_s))
            if sweep.poll() is not None:
                require(not sweep.returncode, "a sweep after a kill failed")
                return False
            (os.killpg if group else os.kill)(sweep.pid, number)
            require(wait(lambda: sweep.poll() is not None), "the sweep ignored the signal")
        require(wait(lambda: not self._running()), f"still running: {self._running()}")
        self._check_files()
        return True

    def finish(self) -> None:
        self.command("snakemake", "--cores", "2")
        self._check_files()
        rows = json.loads(self.command("provenbench", "results", "--all", "--format", "json"))
        found = [(row["median"], row["processes"]) for row in rows]
        require(found == [(n, 3) for n in range(1, CASES + 1)], f"lost or measured twice: {found}")
        with (self.root / "results/summary.csv").open() as file:
            ids = [row["id"] for row in csv.DictReader(file)]
        require(ids == [row["id"] for row in rows], "the table is stale")
        require(f"{CASES} ok" in (self.root / "results/report.html").read_text(), "stale report")
        require((self.root / "results/figures/w.png").exists(), "no figure")

    def _has_written(self, pattern: str | None, since: float) -> bool:
        with contextlib.suppress(FileNotFoundError):
            paths = (self.root / "results").glob(pattern or "*")
            return not pattern or any(path.stat().st_mtime > since for path in paths)
        return False

    def _running(self) -> list[list[str]]:
        return [
            process.info["cmdline"]
            for process in psutil.process_iter(["cmdline", "environ"])
            if str(self.root) in f"{process.info['environ']} {process.info['cmdline']}"
        ]

    def _check_files(self) -> None:
        results = self.root / "results"
        records = {path: path.read_bytes() for path in results.glob("records/*/*/*.json")}
        require(self._records.items() <= records.items(), "a record was lost or changed")
        self._records = records
        for path in results.glob("**/[!.]*.json"):
            json.loads(path.read_bytes())
        for path in results.glob("figures/*.png"):
            Image.open(path).load()
        for path in results.glob("*.html"):
            require("</html>" in path.read_text()[-200:], "half a report")


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def wait(condition: Callable[[], bool], most_s: float = 30) -> bool:
    deadline = time.monotonic() + most_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def containers() -> set[str]:
    with engine() as client:
        found = client.api.containers(all=True, filters={"label": "provenbench=job"})
        return {container["Id"] for container in found}


def soak(folder: Path, kills: int, seed: int, runtimes: Sequence[str]) -> None:
    rng, counts = random.Random(seed), collections.Counter[str]()
    others, studies = containers(), 0
    while counts.total() < kills:
        runtime = runtimes[studies % len(runtimes)]
        study = Soak(folder / f"study-{studies}", {"environment": "own", "runtime": runtime}, rng)
        (study.root / "envs").mkdir()
        (study.root / "envs/own.yaml").write_text("conda: [sed]\n")
        study.command("provenbench", "lock")
        for stage in ORDER[: kills - counts.total()]:
            number = rng.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            group = rng.random() < 0.5
            print(f"study {studies}, {runtime}: {number.name}, {group=}, in {stage}", flush=True)
            if not study.kill(stage, number, group=group):
                break
            counts[stage] += 1
        study.finish()
        require(wait(lambda: containers() <= others), "a container is left")
        study.command("provenbench", "clean", "--all")
        studies += 1
    print(f"{counts.total()} kills in {studies} studies lost nothing: {dict(counts)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        soak(Path(scratch), asked.kills, asked.seed, ["docker", "prefix"])
