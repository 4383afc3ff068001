"""A workload's `env`, the checks of its `ranks`, and the mark for more threads than cores."""

import os
import sys
import zipfile
from pathlib import Path

import pytest
from studies import HOST, SAXPY, TINY_GEMM, TOOK, by, passed

from provenbench.bundles.reproducing import _code_of
from provenbench.model.errors import Problem
from provenbench.model.parallelism import Parallelism, threads_in

CPUS = len(os.sched_getaffinity(0))
SECRETS = "hunter2-of-the-workload", "hunter2-of-an-axis"
REPORTS = """
        def details(self):
            import planted, threadpoolctl
            pools = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"]
            return {"blas": pools[0]["num_threads"], "planted": planted.VALUE}
"""
ECHO = {"metric": TOOK, "check": {"stdout": "took"}}


@pytest.fixture(scope="module")
def measured(module_study):
    study = module_study
    study.write("saxpy.py", SAXPY + REPORTS)
    study.write("lib1/planted.py", "VALUE = 'one'")
    study.write("lib2/planted.py", "VALUE = 'two'")
    study.write("suite.py", (Path(__file__).parents[1] / "suites/scripted_suite.py").read_text())
    study.write("times.txt", "only 5\n")
    study.write("lib2/numpy-0.1.dist-info/METADATA", "Name: numpy\nVersion: 0.1\n")
    command = ECHO | {
        "command": ["sh", "-c", "echo took $OMP_NUM_THREADS$KEPT ms $LC_ALL"],
        "env": {"OMP_NUM_THREADS": "{threads}", "LANG": "POSIX"},
        "axes": {"threads": [1, CPUS + 1]},
        "check": {"stdout": "ms$"},
    }
    workloads = {
        "command": command,
        "python": {
            "uses": "saxpy.py",
            "env": {"OPENBLAS_NUM_THREADS": "{threads}", "PYTHONPATH": "{study}/lib{threads}"},
            "axes": {"threads": [1, 2]},
        },
        "shipped": TINY_GEMM | {"env": {"OMP_NUM_THREADS": "{t}"}},
        "argument": ECHO | {"command": "echo took {n} ms", "axes": {"n": [1, CPUS + 2]}},
        "suite": {
            "command": [sys.executable, "-S", "{study}/suite.py"],
            "suite": "gbench",
            "env": {"SUITE_LOG": "{study}/../suite-{n}.log"},
            "axes": {"n": 7},
        },
        "secret": {
            "command": ["sh", "-c", "echo $DB_PASSWORD $API_TOKEN; exit 1"],
            "env": {"DB_PASSWORD": SECRETS[0], "API_TOKEN": "{which}"},
            "axes": {"which": SECRETS[1]},
            "check": "none",
        },
    }
    workloads["shipped"]["axes"] = TINY_GEMM["axes"] | {"t": 1, "implementation": "numpy"}
    workloads["argument"]["scaling"] = {"axis": "n"}
    target = HOST | {"env": {"OMP_NUM_THREADS": "1", "KEPT": "0"}}
    study.configure(workloads, {"cpu": target}).measure()
    return study


def rows_of(study, workload):
    return passed([row for row in study.rows() if row["workload"] == workload])


def test_variables_of_a_case_win_over_the_target_and_too_many_threads_are_marked(measured):
    enough, too_many = rows_of(measured, "command")
    assert (enough["median"], too_many["median"]) == (10, 10 * (CPUS + 1))
    assert "oversubscribed" not in enough["details"]
    assert f"oversubscribed={CPUS + 1} threads on " in too_many["details"]


def test_scaling_axis_counts_as_threads_where_it_is_an_argument(measured):
    enough, too_many = rows_of(measured, "argument")
    assert "oversubscribed" not in enough["details"]
    assert f"oversubscribed={CPUS + 2} threads on " in too_many["details"]


def test_python_and_its_blas_start_under_the_variables_of_each_case(measured):
    records = [record for record in measured.records() if record.workload == "python"]
    seen = {
        r.axes["threads"]: [r.about["details"][n] for n in ("blas", "planted")] for r in records
    }
    assert seen == {1: ["1", "one"], 2: [str(min(2, CPUS)), "two"]}
    assert len(rows_of(measured, "python") + rows_of(measured, "shipped")) == 3


def test_other_version_of_a_package_is_named_and_its_record_is_current(measured):
    usual, replaced = rows_of(measured, "python")
    assert ("numpy=" in usual["details"], "numpy=0.1" in replaced["details"]) == (False, True)


def test_suite_runs_under_the_variables(measured):
    assert (measured.root.parent / "suite-7.log").read_text()


@pytest.mark.system
def test_secret_is_in_no_reason_and_nowhere_in_a_bundle(measured, tmp_path):
    (record,) = [record for record in measured.records() if record.workload == "secret"]
    assert "{secret} {secret}" in record.reason
    assert SECRETS[0] not in record.model_dump_json()
    measured.command("bundle", "--logs", "--output", tmp_path / "b.zip")
    with zipfile.ZipFile(tmp_path / "b.zip") as bundle:
        content = b"".join(map(bundle.read, bundle.namelist()))
    assert not any(secret.encode() in content for secret in SECRETS)
    assert record.conditions["env DB_PASSWORD"].encode() not in content


def test_reproduce_shows_the_variables_with_their_axes(measured):
    lines = list(_code_of(measured.load().workloads["command"]))
    assert "env: 'OMP_NUM_THREADS={threads}' LANG=POSIX" in lines
    assert f"where threads is: 1, {CPUS + 1}" in lines


def test_changed_variable_makes_only_its_workload_stale(measured):
    measured.edit("config/config.yaml", "LANG: POSIX", "LANG: C")
    rows = by(measured.rows(), "workload", "case")
    measured.edit("config/config.yaml", "LANG: C", "LANG: POSIX")
    assert {name for (name, _), row in rows.items() if not row["id"]} == {"command"}


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"uses": "gemm", "env": {"A": "{thraeds}"}}, "env.A: `{thraeds}` is not an axis"),
        ({"uses": "gemm", "env": {"A": "{build}"}}, "needs a `build` step"),
        ({"ranks": "{m}"}, "ranks: `{m}` is not an axis"),
        ({"ranks": "{n}", "axes": {"n": [1, 1.5]}}, "`1.5` is no number of ranks"),
        ({"ranks": 0}, "`0` is no number of ranks"),
        ({"ranks": 2, "command": "mpirun ./solver"}, "leave the launcher out"),
        ({"ranks": 2, "metric": "instructions"}, "ranks poll"),
        ({"ranks": 2, "metric": "cpu-time"}, "several nodes of `t`"),
    ],
)
def test_mistakes_are_config_errors(study, entry, why):
    entry = entry if "uses" in entry else {"command": "solver", "check": "none"} | entry
    with pytest.raises(Problem) as raised:
        study.configure({"w": entry}, {"t": {"slurm": {"nodes": 2}}}).load()
    assert why in str(raised.value)


@pytest.mark.parametrize(
    ("parallelism", "text"),
    [
        (Parallelism(threads=2, cores=4, ranks=4, nodes=2), None),
        (Parallelism(threads=1, cores=0.5), None),
        (Parallelism(threads=2, cores=1.5), "2 threads on 1.5 cores"),
        (Parallelism(threads=1, cores=2, ranks=5, nodes=2), "5 ranks on 4 cores"),
        (Parallelism(2, cores=3, ranks=3, nodes=2), "2 ranks × 2 threads on 3 cores of one node"),
        (Parallelism(threads_in({"OMP_NUM_THREADS": "2,3"}), 1), "6 threads on 1 core"),
    ],
)
def test_oversubscription_counts_threads_times_ranks_over_all_nodes(parallelism, text):
    assert parallelism.oversubscription == text
