"""A suite as a workload, with a program whose times are scripted."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from repositories import Repository
from studies import POCL, StudyFolder, assert_no_figure, by

from provenbench.analysis.compare.comparison import compare
from provenbench.measure import settling
from provenbench.measure.budget import Budget
from provenbench.measure.sides import SideRunner, sides_of
from provenbench.model.errors import Problem
from provenbench.study import request
from provenbench.study.cases import spaced

PROGRAM = Path(__file__).with_name("scripted_suite.py").read_text()
ENTRY = {
    "build": {"ref": "{commit}"},
    "command": [sys.executable, "-S", "suite.py"],
    "suite": "gbench",
    "axes": {"commit": "HEAD"},
}
ODD = "BM<a, {commit}>/[x]+$ (1|2)"


def commit(repository, times):
    lines = times.items() if isinstance(times, dict) else times
    repository.write("suite.py", PROGRAM)
    repository.write("times.txt", "".join(f"{name} {time}\n" for name, time in lines))
    return repository.commit()


def medians(rows):
    return {row["benchmark"]: row["median"] for row in rows}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """The rows of a comparison, and the benchmarks of each process."""
    folder = tmp_path_factory.mktemp("compared")
    repository, log = Repository(folder / "repository"), folder / "log"
    both = {"level": 100, ODD: 5, "noisy": "noisy", "error": "error", "silent": "silent"}
    commit(repository, both | {"slower": 100, "removed": 7, "breaks": 3})
    commit(repository, {"added": 50} | both | {"slower": 900, "breaks": "abort"})
    target = {"env": {"SUITE_LOG": str(log)}}
    repository.configure({"w": ENTRY}, {"cpu": target})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settling, "MOST_PAIRS", 10)
        folder = request.StudyFolder(repository.root)
        sides = sides_of(["commit=HEAD~1", "commit=HEAD"], folder, request.Request())
    rows = [item.for_json() for item in compare(*SideRunner(None, 0.05).measure(sides))]
    return by(rows, "case"), list(map(json.loads, log.read_text().splitlines()))


def test_each_benchmark_has_a_verdict_that_no_other_spoils(compared):
    rows = {case.removeprefix("benchmark="): row for case, row in compared[0].items()}
    outcomes = {name: (rows[name]["verdict"], rows[name]["ratio"]) for name in ("level", ODD)}
    assert outcomes == dict.fromkeys(outcomes, ("same", 1))
    assert (rows["slower"]["verdict"], rows["slower"]["ratio"]) == ("worse", pytest.approx(9))
    assert (rows["added"]["reason"], rows["added"]["median_b"]) == (
        "added: only B has this case",
        50,
    )
    assert rows["removed"]["reason"] == "only A has this case"
    assert rows["breaks"]["reason"].startswith("B is crashed: the command was killed by signal 6")
    assert "Google Benchmark reported: no such input" in rows["error"]["reason"]
    assert "gave no result" in rows["silent"]["reason"]
    assert len(rows) == 9


def test_settled_benchmark_is_left_out_of_later_processes(compared):
    rows, processes = compared
    runs = {name: sum(name in process for process in processes) for name in ("slower", "noisy")}
    assert rows["benchmark=slower"]["pairs"] < rows["benchmark=noisy"]["pairs"] == 10
    assert runs["slower"] < runs["noisy"] and processes[-1] == ["noisy"]
    assert any(len(process) > 1 for process in processes)


def test_benchmark_of_one_side_shares_no_process_with_those_of_both(compared):
    beside = {name for process in compared[1] if "added" in process for name in process}
    assert beside == {"added"}


def test_sweep_measures_only_what_a_change_affects(repository):
    commit(repository, [("a/1", 10), ("a/2", 20), ("b[0]", 30), ("twice", 1), ("twice", 2)])

    def measured(*patterns):
        axes = ENTRY["axes"] | ({"benchmark": list(patterns)} if patterns else {})
        return repository.configure({"w": ENTRY | {"axes": axes}}).measure()

    first = measured("a/*")
    assert medians(first) == {"a/1": 10, "a/2": 20}
    assert {(row["status"], row["unit"]) for row in first} == {("unverified", "ns")}
    assert medians(measured("b[0]", "twice #2")) == {"b[0]": 30, "twice #2": 2}
    (row,) = measured("c*")
    assert_no_figure(row, "skipped", "no benchmark matches `c*`")
    shutil.rmtree(repository.root / "results/records/.listings")
    every = measured()
    assert medians(every) == {"a/1": 10, "a/2": 20, "b[0]": 30, "twice": 1, "twice #2": 2}
    assert [row["id"] for row in every[:2]] == [row["id"] for row in first]
    commit(repository, {"a/1": 11})
    assert [row["status"] for row in repository.rows()] == ["pending"]
    assert medians(repository.measure()) == {"a/1": 11}


def test_build_test_is_the_check(repository):
    right, wrong = commit(repository, {"a": 10}), commit(repository, {"a": 1, "b": 1})
    build = {"ref": "{commit}", "test": "grep -q 10 times.txt"}
    entry = ENTRY | {"build": build, "axes": {"commit": [right, wrong]}}
    plain = entry | {"command": "cat {build}/times.txt", "check": {"stdout": "a"}}
    del plain["suite"]
    rows = repository.configure({"w": entry, "plain": plain}).measure()
    passed, *failed = (row for row in rows if row["workload"] == "w")
    assert (passed["status"], passed["median"]) == ("ok", 10)
    assert "the build's test" in passed["details"]
    assert [row["benchmark"] for row in failed] == ["a", "b"]
    assert rows[-2]["status"] == "ok"
    for row in (*failed, rows[-1]):
        assert_no_figure(row, "wrong", "the build's test exited with status 1")


def test_suite_that_cannot_be_listed_says_why(study):
    commands = {
        "failing": ("false", "exited with status 1"),
        "quiet": ("true", "lists no benchmarks"),
        "deaf": (["sh", "-c", 'echo Benchmark  Time  CPU; : "$@"', "sh"], "ran the benchmarks"),
    }
    workloads = {name: {"command": c, "suite": "gbench"} for name, (c, _) in commands.items()}
    for row in study.configure(workloads).measure():
        assert_no_figure(row, "crashed", commands[row["workload"]][1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"suite": "gbenchmark"}, "did you mean `gbench`"),
        ({"axes": {"benchmarks": ["a"]}}, "the axis that narrows a suite is `benchmark`"),
        ({"metric": "cpu-time"}, "takes no such key"),
        ({"command": "sh -c 'cd bench && ./run'"}, "must pass on the flags"),
        ({"cases": [{"benchmark": "a"}]}, "narrow a suite under `axes`"),
        ({"cwd": "{build}"}, "needs a `build`"),
    ],
)
def test_mistaken_suite_is_refused(study, change, message):
    with pytest.raises(Problem, match=message):
        study.configure({"w": {"command": "bench", "suite": "gbench"} | change}).load()


def test_misspelt_pattern_cannot_hide_a_regression(repository, capsys):
    commit(repository, {"sort": 1, "hash": 1})
    commit(repository, {"sort": 1, "hash": 2, "added": 1})
    axes = ENTRY["axes"] | {"benchmark": ["sort", "add*", "hahs"]}
    repository.configure({"w": ENTRY | {"axes": axes, "suite": "Google Benchmark"}})
    folder = request.StudyFolder(repository.root)
    sides = sides_of(["commit=HEAD~1", "commit=HEAD"], folder, request.Request())
    said = "w: no benchmark matches `hahs`; did you mean `hash`"
    with pytest.raises(Problem, match=said):
        SideRunner(None, 0.05).measure(sides)
    assert medians(repository.measure()) == {"sort": 1, "added": 1}
    assert said in capsys.readouterr().err


def test_table_shows_a_name_as_the_suite_gives_it():
    assert spaced("benchmark=sort<int,2>/100,commit=a") == "benchmark=sort<int,2>/100, commit=a"


@pytest.mark.system
def test_hanging_benchmark_fails_alone(repository):
    commit(repository, {"a": 1, "b": "hang", "c": 3})
    rows = repository.configure({"w": ENTRY}, protocol={"timeout": 3}).measure()
    assert medians(rows) == {"a": 1, "b": None, "c": 3}
    assert_no_figure(rows[1], "timeout", "3 s")


@pytest.mark.system
def test_bisect_follows_one_benchmark(repository):
    times = [{"a": 10}, {"a": 10, "b": 5}, {"a": 30, "b": 5}, {"a": 30, "b": 500}]
    commits = [commit(repository, of_commit) for of_commit in times]
    found = repository.configure({"w": ENTRY}).json("bisect", "commit", commits[0], commits[-1])
    assert (found["commit"], found["case"]) == (commits[2], "benchmark=a")
    assert found["ratio"] == pytest.approx(3)


def test_pinned_suite_has_a_history_and_a_bundle_that_reproduces(
    repository, tmp_path, docker_engine
):
    commits = [commit(repository, {"a": ns, "b": 5}) for ns in (10, 10, 20, 20)]
    entry = ENTRY | {"command": "python3 -S suite.py", "axes": {"commit": commits}}
    target = {"environment": POCL["environment"], "runtime": "docker"}
    repository.configure({"w": entry}, {"cpu": target}, {"processes": 3}).measure()
    (step,) = repository.json("history", "--changes")
    assert (step["case"], step["at"], round(step["ratio"], 9)) == ("benchmark=a", commits[2], 2)
    repository.command("bundle", "--output", bundle := tmp_path / "suite.zip")
    other = StudyFolder(tmp_path / "other")
    other.command("reproduce", bundle, "again", "--yes")
    rows = StudyFolder(other.root / "again").rows()
    assert sorted(row["median"] for row in rows) == [5, 5, 5, 5, 10, 10, 20, 20]
    other.command("merge", bundle)
    assert sorted(row["median"] for row in other.rows()) == [5, 5, 5, 5, 10, 10, 20, 20]


def test_each_benchmark_is_a_series_of_a_scaling_study(study):
    study.write("suite.py", PROGRAM)
    for threads, times in {1: "a 8\nb 60\n", 2: "a 4\nb 40\n"}.items():
        study.write(f"{threads}/times.txt", times)
    script = f'cd "$THREADS" && exec {sys.executable} -S ../suite.py "$@"'
    entry = {"command": ["sh", "-c", script, "sh"], "suite": "gbench", "axes": {"n": [1, 2]}}
    entry |= {"env": {"THREADS": "{n}"}, "scaling": {"axis": "n"}}
    rows = study.configure({"w": entry}, protocol={"processes": 2}).measure()
    efficiencies = {row["benchmark"]: row["efficiency"] for row in rows if row["n"] == 2}
    assert efficiencies == pytest.approx({"a": 1, "b": 0.75})


@pytest.mark.parametrize(
    ("spent_s", "rounds", "is_suspected", "limit_s", "goes_on"),
    [
        (200, 100, True, None, True),
        (400, 20, True, None, True),
        (400, 100, True, None, False),
        (200, 20, False, None, False),
        (200, 20, True, 60, False),
    ],
)
def test_only_a_suspected_benchmark_outlasts_the_default_budget(
    spent_s, rounds, is_suspected, limit_s, goes_on
):
    question = settling.Question({}, None, rounds, can_alarm=True, is_suspected=is_suspected)
    question.suite, budget = "w", Budget(limit_s)
    budget.spent_s = spent_s
    assert bool(settling.UntilSettled([question], budget)._affordable([question])) is goes_on
