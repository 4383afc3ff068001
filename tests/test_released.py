"""A study, its locks and its bundle, as release 0.2 (commit bb0224c) left them.

`rows.json` is what that release printed for `results --all`. The study has a tuned shipped
workload, a merged target, an import, an exclusion and a labelled repeat.
"""

import csv
import json
import zipfile
from pathlib import Path

import pytest
from studies import StudyFolder, by

import provenbench
from provenbench.environments.definition import find_definition
from provenbench.environments.lockfile import pinned
from provenbench.provenance.probe import stored_probe
from provenbench.records.planned import planned_cases, reasons_to_measure
from provenbench.records.tuned import path_of, read_tuned
from provenbench.worker import METHOD


@pytest.fixture
def released(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("released-0.2.zip")) as archive:
        archive.extractall(tmp_path)
    return StudyFolder(tmp_path / "study")


@pytest.fixture
def rows(released):
    return json.loads((released.root.parent / "rows.json").read_text())


def test_study_gives_the_same_rows(released, rows):
    assert {row["evidence"] for row in rows} == {
        "current",
        "historical",
        "carried-forward",
        "excluded",
    }
    stored = [row for row in released.json("results", "--all") if row["id"]]
    assert len(stored) == len(rows)
    now = by(stored, "id", "metric")
    # One row had a device time above its wall time. Its processes' medians, wall and device, are
    # 0.133 and 0.112, 0.099 and 6.401, 0.414 and 0.522: the middle one of the lesser is right.
    (impossible,) = (row for row in rows if (row["device_median"] or 0) > (row["median"] or 0))
    impossible["device_median"] = 0.1124615
    for row in rows:
        # That release measured by method 1, so its own figures are no longer current.
        expected = row | {"evidence": row["evidence"].replace("current", "historical")}
        assert {name: now[row["id"], row["metric"]][name] for name in row} == {
            name: pytest.approx(v, rel=1e-12) if isinstance(v, float) else v
            for name, v in expected.items()
        }


def test_figures_of_the_first_method_are_measured_again(released):
    study = released.load()
    probe = stored_probe(study, "pocl")
    cases = planned_cases(study, "pocl", study.workloads["matmul"], probe)
    assert [case.record for case in cases] == [None] * 3
    assert all(f"method 1 → {METHOD}" in why for why in reasons_to_measure(study, cases, probe))


def test_tuning_opens_whole_and_holds_for_the_source_that_it_was_found_with(released):
    study = released.load()
    tuned = read_tuned(study.results, "pocl", "matmul")
    assert tuned.model_dump() == json.loads(path_of(study.results, "pocl", "matmul").read_text())
    first, *_ = planned_cases(study, "pocl", study.workloads["matmul"], stored_probe(study, "pocl"))
    (source,) = {r.conditions["source"] for r in released.records() if r.workload == "matmul"}
    assert tuned.parameters(first.shared | {"source": source}, first.case.identity)
    assert not first.tuned  # today's kernel has other parameters


def test_bundle_verifies_and_gives_the_same_figures(released, rows):
    assert "samples of 16 records" in released.command("verify", "../bundle.zip").stdout
    frame = provenbench.load_results(released.root.parent / "bundle.zip", all=True)
    medians = frame.dropna(subset="median").set_index("id")["median"].to_dict()
    assert medians == pytest.approx({r["id"]: r["median"] for r in rows if r["median"]}, rel=1e-12)


@pytest.mark.parametrize("lock", ["envs/pocl-7.lock", "containers/rusticl.lock"])
def test_lock_opens_whole(released, lock):
    stored = json.loads((released.root / lock).read_text())["platforms"]["linux-64"]
    packages = pinned(find_definition(Path(lock).stem, released.root), "linux-64").packages
    assert stored.items() <= packages.model_dump().items() and stored["conda"]


@pytest.mark.system
def test_snakefile_and_profile_that_init_wrote_still_run(released):
    released.edit("config/config.yaml", "  echo:", "  renamed:")
    released.write("results/figures/mine.png", "not drawn by provenbench")
    released.command("run", "--workload", "renamed")
    with (released.root / "results/summary.csv").open(newline="") as file:
        table = [row for row in csv.DictReader(file) if row["workload"] in ("renamed", "matmul")]
    assert [row["median"] for row in table[:2]] == ["3.1", "7.0"]
    assert [row["status"] for row in table[2:]] == ["pending"] * 3
    drawn = {path.stem for path in released.root.glob("results/figures/*.png")}
    assert drawn >= {"renamed", "mine"} and "echo" not in drawn
