"""MPI ranks on one machine, started by the real `mpiexec` of Open MPI and of MPICH."""

import os
from pathlib import Path

import psutil
import pytest
from studies import HOST, TOOK, assert_no_figure, by, passed

from provenbench.environments.runtimes import runtime_of

pytestmark = pytest.mark.system

CPUS = len(os.sched_getaffinity(0))
BUILD = {"source": "src", "command": "mpicc ranks.c"}
RUN = "{build}/a.out {how} {study}/started"


def configure(study, targets, workloads):
    study.write("src/ranks.c", Path(__file__).with_name("ranks.c").read_text())
    study.write("started.input", "")
    usual = {
        "build": BUILD,
        "command": RUN,
        "ranks": 2,
        "metric": TOOK,
        "check": {"stdout": "took"},
    }
    return study.configure({name: usual | entry for name, entry in workloads.items()}, targets)


def pinned(environment, runtime="prefix"):
    return {"environment": environment, "runtime": runtime, "env": {"OF_TARGET": "t"}}


def mpich_folder(study):
    runtime = runtime_of(study.configure(targets={"t": pinned("mpich")}).load(), "t")
    runtime.build()
    return runtime.folder


def test_ranks_run_under_every_runtime_and_other_steps_run_once(study, docker_engine, apptainer):
    path = f"{mpich_folder(study)}/bin:{os.environ['PATH']}"
    targets = {name: pinned("mpich", name) for name in ("prefix", "docker", "apptainer")}
    targets["host"] = HOST | {"env": {"OF_TARGET": "t", "PATH": path}}
    entry = {
        "axes": {"how": "works", "n": 2},
        "ranks": "{n}",
        "env": {"OF_WORKLOAD": "w{n}"},
        "prepare": "mkdir prepared",  # a second `mkdir` would fail
        "check": [{"stdout": f"^(-,t,w2,1,{CPUS} ){{2}}took"}, {"command": "rmdir prepared"}],
    }
    rows = passed(configure(study, targets, {"w": entry}).measure())
    assert [row["median"] for row in rows] == [1 + 2] * 4
    for record in study.records():
        assert "file:started.input" in record.uses
        assert "unobserved" not in record.about


def test_open_mpi_oversubscribes_and_leaves_every_core_to_the_threads_of_a_rank(study):
    entry = {
        "axes": {"how": "works", "threads": CPUS},
        "env": {"OMP_NUM_THREADS": "{threads}"},
        "check": {"stdout": f"^(-,t,-,{CPUS},{CPUS} ){{2}}took"},
    }
    copies = {"command": "echo took 1 ms", "metric": "time"}
    configure(study, {"t": pinned("openmpi")}, {"hybrid": entry, "copies": copies})
    rows = by(study.measure(), "workload")
    assert passed([rows["hybrid"]])[0]["median"] == 1 + 2
    assert "oversubscribed=2 ranks" in rows["hybrid"]["details"]
    assert_no_figure(rows["copies"], "wrong", "ran as 2 separate copies")


def test_one_rank_that_fails_or_hangs_fails_the_case_and_leaves_no_process(study):
    (study.root / "started").mkdir()
    workloads = {
        "fails": {"axes": {"how": ["exits", "aborts", "crashes"]}},
        "hangs": {"axes": {"how": "hangs"}, "protocol": {"timeout": 2}},
        "copies": {"command": "echo took 1 ms", "metric": "time"},
    }
    rows = configure(study, {"t": pinned("mpich")}, workloads).measure()
    statuses = [(row["status"], row["median"]) for row in rows]
    assert statuses == [*[("crashed", None)] * 3, ("timeout", None), ("wrong", None)]
    ranks = [int(file.name.rpartition("-")[2]) for file in (study.root / "started").iterdir()]
    assert len(ranks) >= 2 * 3
    assert not any(map(psutil.pid_exists, ranks))
