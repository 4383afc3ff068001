"""`compare --measure`, on programs that print their times so that the right ratio is known."""

import pytest
from studies import HOST, POCL, TINY_GEMM, TOOK, by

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
    # 13 ratios on one side are the fewest that give 1% for six comparisons together.
    assert {row["pairs"] for row in rows} == {13}
    records = study.records()
    assert {row["id_b"] for row in rows} < {record.id for record in records}
    assert [len(record.processes) for record in records] == [13] * 8
    assert {row["status"] for row in study.rows()} == {"pending"}


def test_sides_alternate_in_random_order(study):
    command = ["sh", "-c", "echo {side} >> {study}/results/order; echo right, took $$ ms"]
    study.configure({"w": SAYING | {"command": command, "axes": {"side": ["a", "b"]}}})
    (row,) = study.json("compare", "side", "--measure", "--seconds=2", "--threshold=0")
    order = (study.root / "results/order").read_text().split()
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}
    assert (row["verdict"], row["pairs"]) == ("inconclusive", len(order) // 2 - 1)
    assert "`--threshold`" in row["reason"] or "`--seconds`" in row["reason"]


def test_too_little_time_says_how_much_is_needed(study):
    study.configure({"w": SAYING | {"axes": {"ms": [1, 2]}}})
    (row,) = study.json("compare", "ms", "--measure", "--seconds=0.001", "--strict", status=1)
    assert (row["verdict"], row["ratio"], row["ci_low"]) == ("inconclusive", 2, None)
    assert "about 14 times the `--seconds`" in row["reason"]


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
    repository.configure({"w": entry}).commit()
    repository.edit("src/mylib.py", "return", "import time; time.sleep(0.002); return")
    words = "compare", "commit=HEAD", "commit=WORKTREE", "--measure", "--seconds=600"
    (row,) = repository.json(*words)
    assert row["verdict"] == "worse" and row["differs"]["commit"][1].startswith("uncommitted-")
    assert all(len(p.turns["time"]) > 1 for r in repository.records() for p in r.processes)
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


def test_a_container_is_paired_with_a_prefix(study, docker_engine):
    targets = {"prefix": POCL, "docker": POCL | {"runtime": "docker"}}
    study.configure({"gemm": TINY_GEMM}, targets)
    rows = study.json("compare", "prefix", "docker", "--measure", "--seconds=1", "--clock=device")
    (row,) = by(rows, "case").values()
    assert (row["status_a"], row["status_b"], row["clock"]) == ("ok", "ok", "device")
    assert row["pairs"] >= 1 and row["ratio"] > 0
