"""A real Slurm with two nodes."""

import itertools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from studies import HOST, POCL, TOOK, assert_no_figure, by, lacking, passed, wait_until

from provenbench.files import shipped

pytestmark = pytest.mark.system

# Notes where and when it runs. It holds while the study has a file `hold-N`, until that is gone.
NOTING = """#!/bin/sh
echo "$1 $2 $SLURMD_NODENAME $SLURM_JOB_ID" >> "$(dirname "$0")/runs"
while [ -e "$(dirname "$0")/hold-$2" ]; do sleep 0.1; done
"""


def slurm(*words):
    return subprocess.check_output(words, text=True).strip()


@pytest.fixture(scope="module", autouse=True)
def _cluster(tmp_path_factory):
    shutil.which("sbatch") or lacking("Slurm")
    folder = tmp_path_factory.mktemp("slurm")
    script = Path(__file__).with_name("start-slurm")
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen([script, folder], stderr=subprocess.DEVNULL) as daemons,
    ):
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        try:
            wait_until(lambda: daemons.poll() is not None or (folder / "b.pid").exists())
            assert daemons.poll() is None
            wait_until(lambda: slurm("sinfo", "-ho", "%t %D") == "idle 2")
            yield
            slurm("scancel", "--partition", "bench")
        finally:
            daemons.terminate()


def noting(target, *values):
    command = f"{{study}}/noting {target} {{n}}"
    return {"command": command, "axes": {"n": list(values)}, "check": "none", "targets": target}


def runs(study):
    path = study.root / "runs"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def start(study):
    started = []

    def start():
        study.write("noting", NOTING)
        words = [sys.executable, "-m", "provenbench", "run", "--"]
        words += ["--slurm-init-seconds-before-status-checks", "1"]
        started.append(subprocess.Popen(words, cwd=study.root))
        return started[-1]

    yield start
    for sweep in started:
        sweep.terminate()
        sweep.wait()


def test_nodes_run_side_by_side_and_each_job_has_its_own(study, start, apptainer):
    targets = {
        "left": HOST | {"slurm": {"partition": "bench", "constraint": "left", "minutes": 9}},
        "right": HOST | {"slurm": {"gpus": 1}},
        "right-too": HOST | {"slurm": {"gpus": 1}},
        "boxed": POCL | {"runtime": "apptainer", "slurm": {"gpus": "a100-80gb:1"}},
    }
    workloads = {"l": noting("left", 1), "l2": noting("left", 1), "r": noting("right", 1)}
    workloads["r"]["targets"] = ["right", "right-too"]
    workloads["g"] = {"uses": "gemm", "axes": {"shape": "9x9x9"}, "targets": "boxed"}
    hold = study.configure(workloads, targets).write("hold-1", "")
    sweep = start()
    wait_until(lambda: len(runs(study)) >= 2 or sweep.poll() is not None)
    wait_until(lambda: "PD" in slurm("squeue", "-ho", "%t"))
    assert sorted(run[:3] for run in runs(study)) == [["left", "1", "a"], ["right", "1", "b"]]
    assert slurm("squeue", "-ht", "R", "-o", "%N %C", "-S", "N") == "a 4\nb 4"
    hold.unlink()
    assert sweep.wait() == 0
    assert [row["status"] for row in study.rows()] == [*["unverified"] * 4, "ok"]
    assert len({record.session for record in study.records() if record.workload == "r"}) == 1
    on_a = [job for _, _, node, job in runs(study) if node == "a"]
    assert len(list(itertools.groupby(on_a))) == 2


def test_a_checkup_runs_on_each_listed_node(study, start):
    health = {"uses": "checkup", "axes": {"check": "fp32"}, "protocol": {"seconds": 1}}
    workloads = {"health": health | {"targets": "fleet"}, "where": noting("one", 1)}
    targets = {"fleet": POCL | {"slurm": {"node": "a,b"}}, "one": HOST | {"slurm": {"node": "b"}}}
    study.configure(workloads, targets)
    assert start().wait() == 0
    rows = [row for row in study.rows() if row["workload"] == "health"]
    assert {row["target"]: row["status"] for row in rows} == {"fleet-a": "ok", "fleet-b": "ok"}
    assert {node for _, _, node, _ in runs(study)} == {"b"}


def test_cancelled_job_and_node_that_goes_down_lose_nothing(study, start):
    """The first 48 cases are a group of their own, and are stored before the last one starts.

    Only one of the nodes has a GPU, which must not matter to a target on the CPU.
    """
    study.configure({"w": noting("any", *range(49))}, {"any": HOST | {"slurm": {}}})
    hold = study.write("hold-48", "")

    def held(count):
        found = [run for run in runs(study) if run[1] == "48"]
        return found[count - 1] if len(found) >= count else None

    sweep = start()
    slurm("scancel", wait_until(lambda: held(1))[3])
    node = wait_until(lambda: held(2))[2]
    before = study.records()
    slurm("scontrol", "update", f"nodename={node}", "state=down", "reason=test")
    try:
        wait_until(lambda: sweep.poll() is not None or held(3))
        hold.unlink()
        assert sweep.wait() == 0
    finally:
        slurm("scontrol", "update", f"nodename={node}", "state=resume")
    assert held(3)[2] != node
    assert (len(before), study.records()[:48]) == (48, before)
    assert [row["status"] for row in study.rows()] == ["unverified"] * 49
    assert len(runs(study)) == 2 * 49 + 2


def test_job_on_other_hardware_is_not_stored_and_the_login_node_is_never_probed(study):
    study.write("noting", NOTING)
    study.configure({"w": noting("any", 1)}, {"any": HOST | {"slurm": {}}})

    def run(before, name, *words):
        script = shipped.ROOT / f"workflow/scripts/{name}.py"
        command = [*before, sys.executable, script, *words, "log", "--", "--"]
        return subprocess.run(command, cwd=study.root, capture_output=True, text=True).stderr

    assert "this is not its node" in run([], "probe", "any")
    assert run(["srun", "--quiet", "-w", "a"], "probe", "any") == ""
    assert "usable cpus" in run(["srun", "-w", "b", "taskset", "1"], "measure", "any", "w")
    assert (study.records(), runs(study)) == ([], [])


TWO_NODES = {"slurm": {"nodes": 2}, "env": {"OF_TARGET": "t"}}
MPICH = TWO_NODES | {"environment": "mpich", "runtime": "prefix"}


def with_ranks(study, targets, workloads):
    study.write("src/ranks.c", (Path(__file__).parents[1] / "environments/ranks.c").read_text())
    study.write("unmarked.input", "")
    (study.root / "started").mkdir()
    usual = {
        "build": {"source": "src", "command": "mpicc ranks.c"},
        "command": "{build}/a.out {how} {study}/started",
        "ranks": 2,
        "metric": TOOK,
        "check": {"stdout": "took"},
    }
    study.configure({name: usual | entry for name, entry in workloads.items()}, targets)


def started_ranks(study):
    """The node of each rank that has started, by its process."""
    names = (file.name.split("-") for file in (study.root / "started").iterdir())
    return {int(process): node for node, process in names}


def is_running(process):
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_ranks_on_two_nodes_communicate_and_a_failed_case_leaves_none(study, apptainer):
    """One job probes and measures, without the seconds that Snakemake takes for each job."""
    targets = {"prefix": MPICH, "apptainer": MPICH | {"runtime": "apptainer"}}
    works = {
        "axes": {"how": "works"},
        "command": "{build}/a.out {how} {study}/unmarked",
        "ranks": 3,
        "env": {"OF_WORKLOAD": "w"},
        "prepare": "mkdir prepared",
        "check": [
            {"stdout": r"^a,t,w,1,\d+ a,t,w,1,\d+ b,t,w,1,\d+ took"},
            {"command": "rmdir prepared"},
        ],
    }
    hangs = {"axes": {"how": "hangs"}, "protocol": {"timeout": 2}, "targets": "prefix"}
    exits = {"axes": {"how": "exits"}, "targets": "prefix"}
    with_ranks(study, targets, {"works": works, "exits": exits, "hangs": hangs})
    code = (
        "import pathlib, studies, subprocess; studies.StudyFolder(pathlib.Path.cwd()).measure(); "
        "print('steps:', subprocess.check_output(['squeue', '-hs', '-o%j'], text=True).split())"
    )
    path = os.pathsep.join(sys.path)
    script = shlex.join(["env", f"PYTHONPATH={path}", sys.executable, "-c", code])
    words = ["sbatch", "-N2", "--exclusive", "-o", "job.log", "--wrap", script]
    subprocess.run(words, cwd=study.root, check=True)
    wait_until(lambda: not slurm("squeue", "-h"))
    assert "steps: ['batch']" in (log := (study.root / "job.log").read_text()), log
    rows = by(study.rows(), "workload", "target")
    for row in passed([rows["works", target] for target in targets]):
        assert (row["median"], "nodes=2" in row["details"]) == (1 + 2 + 3, True)
    for record in study.records()[:2]:
        assert (record.conditions["nodes"], len(record.provenance["nodes"])) == (2, 2)
        assert "file:unmarked.input" in record.uses  # read only on the second node
        assert ("unobserved" in record.about, "MPICH" in record.libraries) == (False, True)
    assert_no_figure(rows["exits", "prefix"], "crashed", "on rank 1 exited with status 3")
    assert_no_figure(rows["hangs", "prefix"], "timeout", "time-out")
    assert not any(map(is_running, started_ranks(study)))


def test_interrupted_sweep_leaves_no_rank_on_either_node(study, start):
    with_ranks(study, {"t": MPICH}, {"w": {"axes": {"how": "hangs"}}})
    sweep = start()
    wait_until(lambda: len(started_ranks(study)) == 2 or sweep.poll() is not None)
    assert sorted(started_ranks(study).values()) == ["a", "b"]
    sweep.terminate()
    sweep.wait()
    wait_until(lambda: not any(map(is_running, started_ranks(study))))
    assert study.records() == []
