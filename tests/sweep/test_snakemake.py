"""Whole sweeps, through real Snakemake."""

import csv
import itertools
import subprocess
import sys

import pytest
from studies import HOST, SAXPY, StudyFolder, by

from provenbench.model.numerals import rounded

TWO = {"a": HOST, "b": HOST}


def stamps(study):
    paths = [*study.root.glob("results/**/*.csv"), *study.root.glob("results/figures/*")]
    return {path: path.stat().st_mtime_ns for path in paths}


def summary(study, name="summary.csv"):
    with (study.root / "results" / name).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.system
def test_sweep_measures_exactly_what_changed(study):
    def sweep(*words):
        before = {record.id for record in study.records()}
        done = study.command("--cores", 2, *words, module="snakemake")
        new = [record for record in study.records() if record.id not in before]
        return done, sorted((record.target, record.workload, record.case) for record in new)

    def configure(sizes, **more):
        workloads = {"s": {"uses": "saxpy.py", "axes": {"n": sizes}}}
        workloads["o"] = {"uses": "other.py", "targets": ["a"]}
        study.configure(workloads, TWO | {"b": HOST | more})

    study.command("init", ".")
    study.write("saxpy.py", SAXPY)
    study.write("other.py", SAXPY)
    configure([10])
    assert sweep("results/targets/b.csv")[1] == [("b", "s", "n=10")]
    done, measured = sweep()
    assert measured == [("a", "o", ""), ("a", "s", "n=10")]
    assert "median" in done.stdout and "median" not in done.stderr
    assert [line.split()[:3] for line in done.stdout.splitlines() if " ms " in line] == [
        ["n=10", "a", "ok"],
        ["n=10", "b", "ok"],
        ["a", "ok", rounded(by(study.rows(), "workload", "target")["o", "a"]["median"])],
    ]
    assert "Measuring s on a" in done.stderr and "jobid" not in done.stderr
    assert [row["id"] for row in summary(study)] == [row["id"] for row in study.json("results")]

    before = stamps(study)
    assert sweep()[1] == []
    assert stamps(study) == before
    assert "Nothing to be done" in sweep("-n")[0].stdout

    configure([10, 20], price=5)
    assert "rule measure" in sweep("-n")[0].stdout
    assert sweep()[1] == [("a", "s", "n=20"), ("b", "s", "n=20")]
    untouched = study.root / "results/figures/o.png"
    assert stamps(study)[untouched] == before[untouched]

    # Each of these finds its outputs there already, and newer than every real input.
    for old, new in (("2 * x", "3 * x"), ("3 * x", "4 * x")):
        study.edit("other.py", old, new)
        assert sweep()[1] == [("a", "o", "")]
    configure([20], env={"OMP_NUM_THREADS": 1})
    assert sweep("results/targets/b.csv")[1] == [("b", "s", "n=20")]
    assert sweep()[1] == []
    assert len(summary(study)) == 3


@pytest.mark.system
def test_failure_exits_1_after_the_tables_and_takes_the_old_figure_away(study):
    study.write("bad.py", SAXPY)
    study.write("good.py", SAXPY)
    study.configure({name: {"uses": f"{name}.py"} for name in ("bad", "good")}).command("run")
    study.edit("bad.py", "np.add", "np.subtract")
    for _ in range(2):
        assert "times the bound" in study.command("run", status=1).stdout
    rows = by(summary(study), "workload")
    assert (rows["bad"]["status"], rows["bad"]["median"], rows["good"]["status"]) == (
        "wrong",
        "",
        "ok",
    )
    assert [path.name for path in study.root.glob("results/figures/*.png")] == ["good.png"]
    assert len(study.records()) == 3
    study.command("run", "--workload", "good")


@pytest.mark.system
def test_target_force_and_label(study):
    study.configure(targets={"3.10": HOST, "no": HOST})
    study.command("run", "--target", "3.10")
    assert [row["status"] for row in summary(study)] == ["ok", "pending"]
    study.command("run", "--target", "3.10", "--force")
    for _ in range(2):
        study.command("run", "--target", "3.10", "--label", "B")
    rows = [row for row in study.json("results", "--all") if row["id"]]
    assert [(row["evidence"], row["label"]) for row in rows] == [
        ("current", "B"),
        *[("historical", None)] * 2,
    ]
    assert len({row["key"] for row in rows}) == 1
    assert "did you mean `3.10`" in study.command("run", "--target", "3.1", status=2).stderr


@pytest.mark.system
def test_names_stay_text(tmp_path):
    study = StudyFolder(tmp_path / "it's {a} $tudy, é")
    study.write("saxpy.py", SAXPY)
    target, workload = "../$(touch x) [red]{t}", "=1+1 <b>$\\frac$"
    done = study.configure({workload: {"uses": "saxpy.py"}}, {target: HOST}).command("run")
    assert target in done.stdout and workload in done.stdout
    (row,) = summary(study)
    assert (row["target"], row["workload"]) == (target, f"'{workload}")
    assert len(list(study.root.glob("results/figures/*.png"))) == 1
    assert list(tmp_path.iterdir()) == [study.root] and not (study.root / "x").exists()


@pytest.mark.system
def test_timed_jobs_never_overlap_and_keep_the_callers_threads(study, tmp_path, monkeypatch):
    """Two studies at once, each with two targets and cores to spare."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    log = tmp_path / "spans"
    noting = f"""
        def setup(self, device):
            import os, time
            start = time.time()
            time.sleep(0.5)
            threads = os.environ.get("OMP_NUM_THREADS"), os.environ.get("MKL_NUM_THREADS")
            with open({str(log)!r}, "a") as file:
                print(start, time.time(), *threads, file=file)
    """
    sweeps = []
    for folder in (study, StudyFolder(tmp_path / "other")):
        folder.write("saxpy.py", SAXPY + noting)
        folder.configure(targets=TWO)
        words = [sys.executable, "-m", "provenbench", "run", "--cores", "8"]
        sweeps.append(
            subprocess.Popen([*words, "--", "--set-threads", "measure=1"], cwd=folder.root)
        )
    assert [sweep.wait() for sweep in sweeps] == [0, 0]
    spans = sorted(line.split() for line in log.read_text().splitlines())
    assert len(spans) == 8
    assert all(float(one[1]) <= float(other[0]) for one, other in itertools.pairwise(spans))
    assert {tuple(span[2:]) for span in spans} == {("None", "3")}


def test_init_never_overwrites(study):
    study.configure()
    config = (study.root / "config/config.yaml").read_text()
    assert "exists already" in study.command("init", ".", status=2).stderr
    assert (study.root / "config/config.yaml").read_text() == config
    assert "`matmul`" in study.command("init", "x", "--example", "matmull", status=2).stderr
    assert sorted(path.name for path in study.root.iterdir()) == ["config", "saxpy.py"]
