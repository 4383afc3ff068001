import pytest
from studies import HOST, SAXPY, TOOK, StudyFolder, by
from verdicts import NOISES, rates

from provenbench.analysis.intervals import Measured, unpaired_estimate
from provenbench.analysis.verdict import judge

STEADY = [10, 10.1, 9.9, 10.05, 9.95, 10]


@pytest.mark.parametrize("noise", NOISES)
def test_few_false_alarms_and_few_misses(noise):
    alarms, found = rates(NOISES[noise], cases=12, comparisons=150)
    assert alarms <= 0.05 and found >= 0.95


@pytest.mark.parametrize(
    ("b", "options", "verdict"),
    [
        ([v * 1.2 for v in STEADY], {}, "worse"),
        ([v * 1.2 for v in STEADY], {"better": "higher"}, "better"),
        ([v * 1.2 for v in STEADY], {"threshold": 0.3}, "same"),
        ([v * 1.03 for v in STEADY], {}, "same"),
        ([12, 12.1, 11.9, 12, 12.05, 40], {}, "worse"),
        ([7, 14, 9, 12, 8, 13], {}, "inconclusive"),
        ([20], {}, "inconclusive"),
        ([10.2, 11.4, 10.5, 11.1, 10.8, 10.8], {}, "worse"),
        ([10.2, 11.4, 10.5, 11.1, 10.8, 10.8], {"cases": 500}, "inconclusive"),
        ([10.2, 11.4, 10.5, 11.1, 10.8, 10.8], {"drift": 0.08}, "inconclusive"),
    ],
)
def test_verdict(b, options, verdict):
    sides = Measured(row_medians=STEADY), Measured(row_medians=b)
    estimate = unpaired_estimate(
        *sides, comparisons=options.get("cases", 1), drift=options.get("drift")
    )
    rule = options.get("better", "lower"), options.get("threshold", 0.05)
    assert judge(estimate, *rule).verdict == verdict


def timed(folder, times, **more):
    """A command whose cases take, or print, what the target's variables say."""
    entry = {"command": ["sh", "-c", "printenv T{n}"], "metric": TOOK, "check": {"stdout": "took"}}
    target = HOST | {"env": {f"T{n}": text for n, text in times.items()}}
    entry |= {"axes": {"n": list(times)}} | more
    StudyFolder(folder).configure({"w": entry}, {"cpu": target}, {"processes": 3}).measure()
    return folder


def test_cases_pair_by_identity(study, tmp_path):
    a = timed(tmp_path / "a", {1: "took 1 ms", 2: "took 2 ms", 3: "took 3 ms", 4: "took 4 ms"})
    b = timed(tmp_path / "b", {5: "took 5 ms", 3: "broken", 2: "took 8 ms", 1: "took 1 ms"})
    rows = by(study.json("compare", a, b), "case")
    assert {case: (row["verdict"], row["ratio"]) for case, row in rows.items()} == {
        "n=1": ("same", 1),
        "n=2": ("worse", 4),
        **dict.fromkeys(("n=3", "n=4", "n=5"), ("incomparable", None)),
    }
    assert rows["n=1"]["geometric_mean"] == pytest.approx(2)
    assert (rows["n=3"]["reason"][:10], rows["n=5"]["reason"]) == (
        "B is wrong",
        "added: only B has this case",
    )
    assert "variable T2" in rows["n=1"]["differs"]
    done = study.command("compare", a, b, "--check", "--format", "markdown", status=1)
    assert "1 worse; 2 passed in A" in done.stderr and "| 4.000 |" in done.stdout
    study.command("compare", a, f"{a}:cpu", "--check")
    done = study.command("compare", a, f"{a}:cpu", "--strict", status=1)
    assert "4 compared with itself" in done.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"metric": {"pattern": r"took (\S+)", "unit": "points", "better": "lower"}},
            "unit differs",
        ),
        ({"metric": None}, "timing method differs"),
        ({"command": ["sh", "-c", "printenv T{n}", "--size=2"]}, "arguments"),
    ],
)
@pytest.mark.system
def test_other_unit_method_or_work_is_incomparable(study, tmp_path, change, cause):
    a, b = (
        timed(tmp_path / "a", {1: "took 1 ms"}),
        timed(tmp_path / "b", {1: "took 1 ms"}, **change),
    )
    (row,) = study.json("compare", a, b, "--check", status=1)
    assert (row["verdict"], row["ratio"], cause in row["reason"]) == ("incomparable", None, True)
    (row,) = study.json("compare", a, b, "--same-work")
    assert (row["verdict"] == "same") == (cause == "arguments")


@pytest.mark.system
def test_values_of_an_axis(study):
    study.write("saxpy.py", SAXPY)
    axes = {"precision": ["fp32", "fp64"], "shape": ["8x8x8", "9x9x9"], "implementation": "numpy"}
    study.configure(
        {"g": {"uses": "gemm", "axes": axes}, "s": {"uses": "saxpy.py", "axes": {"n": [1, 2]}}}
    )
    study.measure()
    rows = study.json("compare", "precision=fp32", "precision=FP64")
    assert [row["case"] for row in rows] == [
        f"shape={s},implementation=numpy" for s in axes["shape"]
    ]
    assert rows[0]["notes"] == ["precision differs: fp32 in A, fp64 in B"]
    lenient = "compare", "precision=fp32", "precision=fp64", "--threshold=9000%"
    study.command(*lenient, "--check")
    study.command(*lenient, "--strict", status=1)
    assert "operations" in study.json("compare", "shape=8x8x8", "shape=9x9x9")[0]["reason"]
    assert "operands" in study.json("compare", "n=1", "n=2")[0]["reason"]
    for word, said in (("cpux", "`cpu`"), ("m=1", "no such axis"), ("cpu@2001-01-01", "no result")):
        assert said in study.command("compare", word, "cpu", status=2).stderr


@pytest.mark.system
def test_labels_and_a_case_that_is_due(study):
    study.says("right, took 1 ms").command("run", "--label", "A")
    study.says("right, took 2 ms")
    assert "pending" in study.json("compare", "cpu@A", "cpu", "--check", status=1)[0]["reason"]
    study.command("run", "--label", "B")
    assert "geometric mean of B/A 0.5000" in study.command("compare", "cpu@B", "cpu@A").stdout
