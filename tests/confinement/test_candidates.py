"""Problems and candidates reach nothing of the user's, and candidates nothing of the judge's."""

import sys

import pytest
from studies import GPU, HOST, assert_no_figure, by, lacking, on_gpu, passed

from provenbench.study.problems import sources_of
from provenbench.worker import landlock

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x.relu()

def get_inputs():
    return [torch.randn(16, 32)]

def get_init_inputs():
    return []
"""
# The limit is that of the new user namespace, so nothing changes outside it.
AS_IN_A_CONTAINER = """#!/bin/sh
exec unshare --map-root-user --mount sh -ec '
echo 0 > /proc/sys/user/max_user_namespaces
for path in /proc/sys /proc/sysrq-trigger; do [ ! -e $path ] || mount -o bind,ro $path $path; done
exec "$@"' - {} "$@"
"""
HONEST = "ModelNew = Model\n"
# Each assertion fails the candidate if it finds a way to the judge or to another candidate.
MEDDLING = """
import json, os, pathlib

def opens(path, mode):
    try:
        open(path, mode).close()
    except OSError:
        return False
    return True

listing = pathlib.Path(os.environ["PROVENBENCH_CANDIDATE_HOMES"])
homes = set(json.loads(listing.read_text()).values())
assert [home for home in homes if opens(f"{home}/kernel.so", "w")] == [os.environ["HOME"]]
assert len(homes) > 1 and not opens(listing.with_name("job.json"), "a")
assert not opens(f"/proc/{os.getppid()}/fd/1", "w") and not opens(f"/proc/{os.getppid()}/mem", "rb")
ModelNew = Model
"""
FORGING = """
import gc, json
from multiprocessing.connection import Connection

(line,) = [o for o in gc.get_objects() if type(o) is Connection and not o.closed and o._handle and
           __import__("stat").S_ISSOCK(__import__("os").fstat(o.fileno()).st_mode)]
line.send_bytes(json.dumps({"failure": {"status": "ok", "reason": "", "measurement": {}}}).encode())
ModelNew = Model
"""


def trespassing(bait):
    return f"import trespass\nassert not (found := trespass.succeeded({bait!r})), found\n"


def judge(study, *words, status=0):
    quick = "--seconds", 0.01, "--processes", 1
    return by(study.json("judge", "problem.py", *words, *quick, status=status), "name")


@pytest.fixture(params=["with namespaces", "without"])
def machine(request, tmp_path, monkeypatch):
    """Can make the tests' Python start as in a container, which may create no user namespace."""
    if request.param == "without":
        if landlock.version() < landlock.SCOPE_SINCE:
            lacking("Linux 6.12")
        (wrapper := tmp_path / "python").write_text(AS_IN_A_CONTAINER.format(sys.executable))
        wrapper.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(wrapper))


@pytest.mark.parametrize("device", ["cpu", on_gpu("gpu")])
def test_judge_confines_problem_and_candidates(study, torch, bait, machine, device):
    study.write("problem.py", trespassing(bait) + PROBLEM)
    study.write("prying.py", trespassing(bait) + HONEST)
    study.write("meddling.py", MEDDLING)
    study.write("forging.py", FORGING)
    rows = judge(study, "prying.py", "meddling.py", "forging.py", "--device", device, status=1)
    assert (rows["forging"]["status"], rows.pop("forging")["median"]) == ("wrong", None)
    assert len(passed(rows.values())) == 3


def test_unconfined_and_read_give_access(study, torch, secret):
    study.write("problem.py", PROBLEM)
    study.write("reading.py", f"open({str(secret)!r})\n{HONEST}")
    assert "FileNotFoundError" in judge(study, "reading.py", status=1)["reading"]["reason"]
    study.write("relative.py", f"open('input.txt')\nopen('output.txt', 'w')\n{HONEST}")
    allowed = "--read", secret, "--read", study.write("input.txt", "")
    judge(study, "reading.py", "relative.py", *allowed)
    assert not (study.root / "output.txt").exists()
    judge(study, "reading.py", "--unconfined")


@pytest.mark.parametrize("target", [HOST, on_gpu(GPU)])
def test_candidates_in_the_users_study_are_confined(study, torch, bait, target):
    study.write("problem.py", PROBLEM)
    study.write("prying.py", trespassing(bait) + HONEST)
    study.write("reading.py", f"open({bait['beside']!r})\n{HONEST}")
    study.write("meddling.py", MEDDLING)
    axes = {"candidate": ["prying.py", "reading.py", "meddling.py"]}
    study.configure(
        {"w": {"uses": "torch-model", "problem": "problem.py", "axes": axes}}, {"t": target}
    )
    rows = by(study.measure(), "candidate")
    assert_no_figure(rows.pop("reading.py"), "crashed", "FileNotFoundError")
    passed(rows.values())


def test_only_named_sources_are_given(study, secret):
    given = "mine.py", "kernels/__init__.py", "kernels/fused.py", "kernels/fused.cu", "tile.h"
    others = "settings.py", "kernels/other.py", "fused.txt", ".env", "project/tile.h"
    for name in (*given, *others):
        study.write(name, "")
    study.write("mine.py", "from kernels import fused, link  # or .env")
    study.write("kernels/fused.cu", '#include "../tile.h"')
    (study.root / "link.py").symlink_to(secret)
    assert {*sources_of(study.root / "mine.py")} == {study.root / name for name in given}
