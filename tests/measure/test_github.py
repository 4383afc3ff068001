"""The shipped GitHub workflow: linted, and its commands run as a runner would run them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from provenbench.environments.folders import packages_folder
from provenbench.environments.lockfile import find_definition, pinned
from provenbench.files import shipped

WORKFLOW = shipped.ROOT / "examples/github-actions/benchmarks.yml"
pytestmark = pytest.mark.system


def test_actionlint_finds_nothing():
    linters = pinned(find_definition("actionlint", Path(__file__).parent))
    (folder := packages_folder(linters, mounted=False)).build()
    words = [folder.path / "bin/actionlint", "-shellcheck", folder.path / "bin/shellcheck"]
    # GitHub added this key after actionlint 1.7.12.
    words += ["-ignore", 'unexpected key "queue" for "concurrency" section']
    done = subprocess.run([*words, WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_pushes_queue_and_are_never_cancelled():
    concurrency = yaml.safe_load(WORKFLOW.read_text())["concurrency"]
    assert concurrency["queue"] == "max" and "cancel-in-progress" not in concurrency


def job(repository, event, runner, cache):
    """Run an event's steps in a new clone. Return whether they passed, and the summary."""
    workflow = yaml.safe_load(WORKFLOW.read_text())
    repository.git("clone", "-q", ".", runner)
    summary, passed = runner / ".git/summary", True
    variables = os.environ | {name: str(value) for name, value in workflow["env"].items()}
    variables["GITHUB_STEP_SUMMARY"] = str(summary)
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    for step in workflow["jobs"]["benchmarks"]["steps"]:
        if f"== '{event}'" not in step.get("if", ""):
            continue
        if "run" in step:
            bash = ["bash", "-eo", "pipefail", "-c", step["run"]]
            passed &= not subprocess.run(bash, cwd=runner, env=variables).returncode
        elif "/save@" in step["uses"]:
            (runner / step["with"]["path"]).rename(cache)
        elif cache.exists():
            (runner / step["with"]["path"]).parent.mkdir()
            cache.rename(runner / step["with"]["path"])
    return passed, summary.read_text()


def test_a_slower_pull_request_fails_with_a_summary(repository, tmp_path):
    repository.over("HEAD").history(100)
    for ms, verdict in ((101, "same"), (110, "worse")):
        repository.git("checkout", "-q", "-b", verdict)
        repository.history(ms)
        repository.git("checkout", "-q", "main")
        repository.git("merge", "-q", "--no-ff", verdict, "-m", "merge")
        passed, summary = job(repository, "pull_request", tmp_path / verdict, None)
        assert passed == (verdict == "same") and f"| {verdict} |" in summary


def test_pushes_build_a_history(repository, tmp_path):
    repository.over("HEAD")
    for number, ms in enumerate((100, 100, 120)):
        (commit,) = repository.history(ms)
        passed, summary = job(repository, "push", tmp_path / str(number), tmp_path / "cache")
        assert passed and (commit[:10] in summary) == (ms == 120), summary
