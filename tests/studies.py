"""Makes and runs studies for the tests."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import measure
import probe
import pytest
import yaml
from discoveries import remembered_discoveries
from forking import SERVER

from provenbench.analysis.summary import summary_of
from provenbench.files.layout import slug
from provenbench.records.evidence import lines_of
from provenbench.records.store import Store
from provenbench.report.text.exports import as_dicts
from provenbench.study.loading import load_study
from provenbench.study.request import Request
from provenbench.sweep import plan
from provenbench.sweep.jobs import RuleJob

# The time-out only ends a hang. It is far above any case, since three runners may share two cores.
# Runners disturb each other, so no process is retaken for that.
QUICK = {"processes": 1, "seconds": 0.01, "timeout": 900, "disturbance": 1}
HOST = {"environment": "host"}
POCL = {"environment": "pocl-7", "runtime": "prefix", "device": {"type": "cpu"}}
LAVAPIPE = {"environment": "lavapipe", "runtime": "prefix", "device": {"platform": "Vulkan"}}
GPU = HOST | {"device": {"type": "gpu"}}
# The same OpenCL tests run on a GPU with PROVENBENCH_TEST_GPU=1.
DEVICE = GPU if os.environ.get("PROVENBENCH_TEST_GPU") else POCL
ON_DEVICE = {"env": {"PROVENBENCH_GATE": "device"}}
"""Makes a CPU target check as a GPU does."""

SAXPY = """
    import numpy as np
    from provenbench import Workload

    class Saxpy(Workload):
        n: int = 1000

        def inputs(self, rng):
            return {name: rng.standard_normal(self.n, dtype=np.float32) for name in "xy"}

        def reference(self, x, y):
            return {"out": 2 * x + y}

        def run(self, x, y, out):
            np.add(2 * x, y, out=out)
"""
SAYS = """#!/bin/sh
cat "$(dirname "$0")/said.txt"
"""
TOOK = {"pattern": r"took (\S+) ms", "unit": "ms"}
TINY_GEMM = {"uses": "gemm", "axes": {"shape": ["20x20x20"]}}


def on_gpu(*values, id="gpu"):
    return pytest.param(*values, id=id, marks=pytest.mark.gpu)


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


class StudyFolder:
    def __init__(self, root):
        self.root = root
        root.mkdir(exist_ok=True)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        if text.startswith("#!"):
            path.chmod(0o755)
        return path

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def configure(self, workloads=None, targets=None, protocol=None, **more):
        if workloads is None and not (self.root / "saxpy.py").exists():
            self.write("saxpy.py", SAXPY)
        config = {
            "targets": targets or {"cpu": HOST},
            "workloads": workloads or {"saxpy": {"uses": "saxpy.py"}},
            "protocol": QUICK | (protocol or {}),
        }
        self.write("config/config.yaml", yaml.safe_dump(config | more, sort_keys=False))
        return self

    def says(self, text, targets=None, protocol=None, **more):
        """A study whose one command prints `text`."""
        self.write("says", SAYS)
        self.write("said.txt", f"{text}\n")
        entry = {"command": "{study}/says", "files": "said.txt", "metric": TOOK}
        workloads = {"w": entry | {"check": {"stdout": "right"}}}
        return self.configure(workloads, targets, {"processes": 3} | (protocol or {}), **more)

    def load(self):
        return load_study(self.root)

    def measure(self):
        """The real probe and measure jobs, without the seconds that Snakemake takes to start."""
        study = self.load()
        with contextlib.chdir(self.root), remembered_discoveries(SERVER.folder):
            for target in study.config.targets:
                probe.main(RuleJob(study, Request(), [slug(target)]))
            for workload in study.workloads.values():
                wildcards = [slug(workload.targets[0]), slug(workload.name)]
                probes = [Path(plan.probe_output(target)) for target in workload.targets]
                measure.main(RuleJob(study, Request(), wildcards, probes))
        return self.rows()

    def rows(self, everything=False):
        return as_dicts(summary_of(lines_of(self.load(), everything=everything)))

    def records(self):
        return sorted(Store(self.load().results).all(), key=lambda record: record.date)

    def command(self, *words, status=0, module="provenbench", fresh=False):
        """Run a command in a process of its own, which is forked unless it must be `fresh`."""
        python = [sys.executable] if fresh else SERVER.python()
        done = subprocess.run(
            [*python, "-P", "-m", module, *map(str, words)],
            cwd=self.root,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *words, status=0):
        return json.loads(self.command(*words, "--format", "json", status=status).stdout)


def by(rows, *names):
    found = {tuple(row[n] for n in names) if names[1:] else row[names[0]]: row for row in rows}
    assert len(found) == len(rows)
    return found


def assert_no_figure(row, status, because):
    assert (row["status"], because in (row["reason"] or "")) == (status, True), row["reason"]
    figures = ("median", "p95", "min", "se", "ci_low", "ci_high", "device_median", "throughput")
    assert [row[name] for name in figures] == [None] * len(figures)


def passed(rows):
    assert [(row["case"], row["reason"]) for row in rows if row["status"] != "ok"] == []
    return rows


def wait_until(condition):
    deadline = time.monotonic() + QUICK["timeout"]
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
