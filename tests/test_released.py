"""A study, its locks and its bundle, as release 0.2 (commit bb0224c) left them.

`rows.json` is what that release printed for `results --all`. The study has a tuned shipped
workload, a merged target, an import, an exclusion and a labelled repeat.
"""

import csv
import json
import zipfile
from pathlib import Path

import pytest
from studies import StudyFolder

import provenbench
from provenbench.environments.definition import find_definition
from provenbench.environments.lockfile import pinned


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
    assert released.json("results", "--all") == [
        {
            name: pytest.approx(v, rel=1e-12) if isinstance(v, float) else v
            for name, v in row.items()
        }
        for row in rows
    ]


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
def test_snakefile_and_profile_that_init_wrote_still_run(released, rows):
    released.edit("config/config.yaml", "  echo:", "  renamed:")
    released.write("results/figures/mine.png", "not drawn by provenbench")
    released.command("run", "--workload", "renamed")
    with (released.root / "results/summary.csv").open(newline="") as file:
        table = [row for row in csv.DictReader(file) if row["workload"] in ("renamed", "matmul")]
    assert [row["median"] for row in table[:2]] == ["3.1", "7.0"]
    assert [row["id"] for row in table[2:]] == [
        row["id"] for row in rows if (row["workload"], row["evidence"]) == ("matmul", "current")
    ]
    drawn = {path.stem for path in released.root.glob("results/figures/*.png")}
    assert drawn >= {"renamed", "matmul", "mine"} and "echo" not in drawn
