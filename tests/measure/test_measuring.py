"""`compare --measure`, on programs that print their times so that the right ratio is known."""

import re
import textwrap

import pytest
from studies import HOST, POCL, SAXPY, TINY_GEMM, TOOK, by

from provenbench.analysis.compare.comparison import compare
from provenbench.measure import budget, settling
from provenbench.measure.sides import SideRunner, sides_of
from provenbench.model.errors import Problem
from provenbench.study.request import Request, StudyFolder

SAYING = {"command": "echo right, took {ms} ms", "metric": TOOK, "check": {"stdout": "right"}}
LIBRARY_USER = """
    import mylib
    import numpy as np
    from provenbench import Workload

    class Twice(Workload):
        def inputs(self, rng):
            return {"x": rng.standard_normal(10)}

        def reference(self, x):
            return {"out": 2 * x}

        def run(self, x):
            return mylib.twice(x)
"""


def test_any_values_of_an_axis_are_compared_and_stored(study):
    study.configure({"w": SAYING | {"axes": {"ms": 100, "size": [1, 2]}}})
    words = "compare", "ms=100", "ms=104", "ms=101", "ms=90", "--measure", "--threshold=2%"
    rows = study.json(*words, "--check", status=1)
    assert [(r["name_b"], r["case"], r["verdict"], round(r["ratio"], 6)) for r in rows] == [
        (name, f"size={size}", verdict, ratio)
        for name, verdict, ratio in (
            ("ms=104", "worse", 1.04),
            ("ms=101", "same", 1.01),
            ("ms=90", "better", 0.9),
        )
        for size in (1, 2)
    ]
    # Six pairs that agree are the fewest that give 1% for six comparisons together.
    assert {row["pairs"] for row in rows} == {6}
    records = study.records()
    assert {row["id_b"] for row in rows} < {record.id for record in records}
    assert [len(record.processes) for record in records] == [6] * 8
    assert {row["status"] for row in study.rows()} == {"pending"}


def test_sides_alternate_in_random_order(study):
    command = ["sh", "-c", "echo {side} >> {study}/results/order; echo right, took 1 ms"]
    axes = {"side": ["a", "b"], "size": [1, 2, 3]}
    study.configure({"w": SAYING | {"command": command, "axes": axes}})
    rows = study.json("compare", "side", "--measure")
    order = (study.root / "results/order").read_text().split()
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}
    assert sum(row["pairs"] + 1 for row in rows) == len(order) // 2  # each has a warm-up too


def test_too_little_time_is_refused_with_what_would_do(study):
    command = ["sh", "-c", "echo >> {study}/results/runs; sleep 0.1; echo right, took {ms} ms"]
    axes = {"ms": [1, 2], "size": list(range(200))}
    study.configure({"w": SAYING | {"command": command, "axes": axes}})
    said = study.command("compare", "ms", "--measure", "--seconds=30", status=2).stderr
    assert int(re.search(r"about (\d+) seconds to warm up 200 cases", said)[1]) >= 200 * 4 * 0.1
    assert (study.root / "results/runs").read_text().count("\n") == 3 * 4
    assert study.records() == []


@pytest.mark.system
def test_the_limit_cuts_a_pair_short_and_the_check_goes_by_the_estimate(study):
    """The seventh process, which begins the third pair, would never end."""
    runs = "{study}/results/runs"
    script = f"echo >> {runs}; [ $(wc -l < {runs}) = 7 ] && sleep 9999; echo right, took {{ms}} ms"
    study.configure({"w": SAYING | {"command": ["sh", "-c", script], "axes": {"ms": [1, 2]}}})
    (row,) = study.json("compare", "ms", "--measure", "--seconds=8", "--check", status=1)
    assert (row["verdict"], row["ratio"], row["suspected"]) == ("inconclusive", 2, True)
    assert row["pairs"] == 2 and "an alarm needs 5 pairs" in row["reason"]


def test_a_first_process_that_outlasts_the_limit_is_ended(study, monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_TRIAL_S", 0)
    study.configure({"w": SAYING | {"command": "sleep {s}", "axes": {"s": [9998, 9999]}}})
    sides = sides_of(["s=9998", "s=9999"], StudyFolder(study.root), Request())
    with pytest.raises(Problem, match="--seconds is too short: it takes more than"):
        SideRunner(1, 0.05).measure(sides)


def test_targets_are_sides_and_a_wrong_side_has_no_ratio(study):
    said = {"a": "right, took 2 ms", "b": "right, took 1 ms", "c": "took 1 ms"}
    targets = {name: HOST | {"env": {"SAID": text}} for name, text in said.items()}
    study.configure({"w": SAYING | {"command": "printenv SAID"}}, targets)
    faster, wrong = study.json("compare", "a", "b", "c", "--measure", "--check", status=1)
    assert (faster["verdict"], faster["ratio"]) == ("better", 0.5)
    assert (wrong["verdict"], wrong["ratio"], wrong["status_b"]) == ("incomparable", None, "wrong")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("comit=v1 comit=main --measure", "did you mean `commit`"),
        ("commit=v1 cpu --measure", "only with another value of that axis"),
        ("commit=v1 commit=nowhere --measure", "nowhere"),
        ("commit=main..v1 --measure", "the older end goes first"),
        ("commit=v1 commit=main --seconds=3", "--seconds goes with --measure"),
        ("commit=v1 commit=main --measure --seconds=nan", "not a time"),
    ],
)
def test_bad_sides_are_refused(repository, words, cause):
    repository.history(1, 2)
    assert cause in repository.over("main").command("compare", *words.split(), status=2).stderr
    assert repository.records() == []


def test_a_python_library_is_compared_with_its_uncommitted_self(repository):
    repository.write("src/mylib.py", "def twice(x):\n    return x + x\n")
    repository.write("bench.py", LIBRARY_USER)
    entry = {"uses": "bench.py", "build": {"ref": "{commit}"}, "axes": {"commit": "HEAD"}}
    repository.configure({"w": entry}, protocol={"seconds": 0.2}).commit()
    repository.edit("src/mylib.py", "return", "import time; time.sleep(0.002); return")
    words = "compare", "commit=HEAD", "commit=WORKTREE", "--measure", "--seconds=600"
    (row,) = repository.json(*words)
    assert row["verdict"] == "worse" and row["differs"]["commit"][1].startswith("uncommitted-")
    assert max(len(p.turns["time"]) for r in repository.records() for p in r.processes) > 1
    repository.edit("src/mylib.py", "x + x", "x")
    assert repository.json(*words)[0]["status_b"] == "wrong"


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("lib/mylib.py", "", "No module named 'mylib'"),
        ("mylib.py", "import sys; sys.path.insert(0, '.')", "not from the build"),
        (
            "other.py",
            "import types; mylib = types.SimpleNamespace(twice=lambda x: 2 * x)",
            "nothing",
        ),
    ],
)
def test_a_workload_that_misses_its_build_has_no_figure(repository, name, start, cause):
    repository.write(name, "def twice(x):\n    return x + x\n")
    repository.commit()
    repository.write("bench.py", LIBRARY_USER)
    repository.edit(
        "bench.py", "import mylib", start if "mylib" in start else f"{start}\nimport mylib"
    )
    (row,) = repository.configure({"w": {"uses": "bench.py", "build": {"ref": "HEAD"}}}).measure()
    assert (row["status"], row["median"]) == ("crashed", None) and cause in row["reason"]


FLUSHING = """
    flushes: bool = False
    calls = 0

    def setup(self, device):
        from provenbench.worker.timing.clocks import Clock

        def time(clock, call, real=Clock.time):
            real(clock, call)
            return (0.05 if self.calls % 100 else 1e5) if self.flushes else 0.1
        Clock.time = time

    def run(self, x, y, out):
        self.calls += 1
        np.add(2 * x, y, out=out)
"""


def test_a_cost_that_only_a_long_process_reaches_withholds_the_verdict(study, monkeypatch):
    monkeypatch.setattr(settling, "_WARM_UP_SHARE", 0.001)
    monkeypatch.setattr(settling, "_SEEKING_SHARE", 10_000)  # so that no load can end the search
    monkeypatch.setattr(settling, "MOST_PAIRS", 6)
    study.write("w.py", SAXPY + textwrap.indent(FLUSHING, "    "))
    entry = {"uses": "w.py", "axes": {"flushes": [False, True]}, "protocol": {"seconds": 0.002}}
    study.configure({"w": entry})
    sides = sides_of(["flushes=false", "flushes=true"], StudyFolder(study.root), Request())
    steady, flushing = SideRunner(None, 0.05).measure(sides)
    (row,) = compare(steady, flushing)
    assert (row.outcome.verdict, row.outcome.ratio) == ("inconclusive", pytest.approx(0.5))
    assert row.estimate.of_means.bounds[0] > 0


def test_a_container_is_paired_with_a_prefix(study, docker_engine):
    targets = {"prefix": POCL, "docker": POCL | {"runtime": "docker"}}
    study.configure({"gemm": TINY_GEMM}, targets)
    options = "--measure", "--threshold=9000%", "--clock=device"
    rows = study.json("compare", "prefix", "docker", *options)
    (row,) = by(rows, "case").values()
    assert (row["status_a"], row["status_b"], row["clock"]) == ("ok", "ok", "device")
    assert row["pairs"] >= 1 and row["ratio"] > 0
