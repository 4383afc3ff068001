"""Studies, locks, bundles and caches, as releases 0.2 (bb0224c) and 0.3 (6ddaae4) left them.

In each zip, `rows.json` is what that release printed for `results --all`. Each study has a tuned
workload, a merged target, an import, an exclusion and a labelled repeat. That of 0.3 also has a
failure, and builds at two commits with shell variables in their conditions. The zip of 0.2 has the
report, figures and logs of a second study, in `outputs`. The caches keep their real names, but
their large files are left out or emptied.
"""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from studies import StudyFolder, by

import provenbench
from provenbench.environments.cleaning import clean
from provenbench.environments.lockfile import find_definition, pinned
from provenbench.files.layout import Results
from provenbench.files.ownership import is_stored_json
from provenbench.provenance.probe import stored_probe
from provenbench.records.evidence import stores_of
from provenbench.records.merged import origins
from provenbench.records.planned import planned_cases, reasons_to_measure
from provenbench.records.store import exclusions
from provenbench.records.tuned import path_of, read_tuned
from provenbench.worker import METHOD


def only(release):
    return pytest.mark.parametrize("released", [release], indirect=True)


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def all_records(folder):
    return [record for store in stores_of(folder.load()).values() for record in store.all()]


def assert_holds(opened, stored):
    """Assert that every value of a stored file is in what was read. New fields may be added."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert_holds(opened[name], value)
    elif isinstance(stored, list):
        for one, other in zip(opened, stored, strict=True):
            assert_holds(one, other)
    else:
        assert opened == stored


@pytest.fixture(params=["0.2", "0.3"])
def released(request, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name(f"released-{request.param}.zip")) as archive:
        archive.extractall(tmp_path)
    return StudyFolder(tmp_path / "study")


@pytest.fixture
def rows(released):
    printed = json.loads((released.root.parent / "rows.json").read_text())
    return [row for row in printed if row["id"]]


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
    # One row of 0.2 had a device time above its wall time. Its processes' medians, wall and device,
    # are 0.133 and 0.112, 0.099 and 6.401, 0.414 and 0.522: the middle one of the lesser is right.
    for impossible in (row for row in rows if (row["device_median"] or 0) > (row["median"] or 0)):
        impossible["device_median"] = 0.1124615
    methods = {record.id: record.conditions.get("method") for record in all_records(released)}
    for row in rows:
        # What an earlier method measured is no longer current.
        is_stale = row["evidence"] == "current" and methods[row["id"]] != METHOD
        expected = row | ({"evidence": "historical"} if is_stale else {})
        assert {name: now[row["id"], row["metric"]][name] for name in row} == {
            name: pytest.approx(v, rel=1e-12) if isinstance(v, float) else v
            for name, v in expected.items()
        }


def test_every_stored_file_opens_whole(released):
    study = released.load()
    results, targets = study.results, study.config.targets
    opened = {
        store.path(record): record for store in stores_of(study).values() for record in store.all()
    }
    opened |= {results.probe(name): stored_probe(study, name) for name in targets}
    opened |= {results.exclusions / f"{n}.json": note for n, note in exclusions(results).items()}
    opened |= {results.merged / f"{o.number}/target.json": o for o in origins(study).values()}
    opened |= {
        path: read_tuned(results, path.parent.name, path.stem)
        for path in results.tuned.glob("*/*.json")
    }
    assert set(opened) == {*results.folder.rglob("*.json")} - files_in(results.builds)
    for path, model in opened.items():
        assert_holds(model.model_dump(mode="json"), json.loads(path.read_bytes()))


@only("0.3")
def test_built_commands_keep_their_commits_and_variables(released):
    built = [record for record in released.records() if record.workload == "built"]
    assert len(built) == 2 and all(r.conditions["variable CFLAGS"] == "-O1" for r in built)
    rows = [row for row in released.rows(everything=True) if row["id"] in {r.id for r in built}]
    assert {row["commit"]: row["median"] for row in rows} == {"v4.5": 4.5, "v6": 6}


def test_results_count_as_provenbenchs(released):
    for folder in released.root.parent.glob("*/results"):
        results, files = Results(folder), files_in(folder)
        assert len(files) > 25 and [path for path in files if not results.is_generated(path)] == []


def test_cache_counts_as_provenbenchs(released, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_CACHE", str(cache := released.root.parent / "cache"))
    assert len({path.relative_to(cache).parts[0] for path in files_in(cache)}) == 6
    list(clean(None, dry_run=False))
    assert files_in(cache) == set()


@only("0.3")
@pytest.mark.system
def test_sweep_replaces_the_outputs_and_logs_of_a_fresh_clone(released):
    released.edit("config/config.yaml", "[3.10, 7, never]", "[8]")
    mine = released.write("results/figures/mine.svg", "not drawn by provenbench")
    released.command("run", "--workload", "echo", "--", "all", "report_documents")
    for name in ("summary.csv", "targets/plain.csv", "report.md", "report.html"):
        assert "v=8" in (released.root / "results" / name).read_text()
    results = released.load().results
    assert [path for path in files_in(results.folder) if not results.is_generated(path)] == [mine]


@only("0.3")
def test_sweep_takes_records_that_were_restored_alone(released):
    records = (released.root / "results/records").rename(released.root.parent / "records")
    shutil.rmtree(released.root / "results")
    shutil.copytree(records, released.root / "results/records")
    released.command("report")
    assert "theirs" in (released.root / "results/summary.csv").read_text()


@only("0.2")
def test_figures_of_the_first_method_are_measured_again(released):
    study = released.load()
    probe = stored_probe(study, "pocl")
    cases = planned_cases(study, "pocl", study.workloads["matmul"], probe)
    assert [case.record for case in cases] == [None] * 3
    assert all(f"method 1 → {METHOD}" in why for why in reasons_to_measure(study, cases, probe))


@only("0.2")
def test_tuning_opens_whole_and_holds_for_the_source_that_it_was_found_with(released):
    study = released.load()
    tuned = read_tuned(study.results, "pocl", "matmul")
    assert tuned.model_dump() == json.loads(path_of(study.results, "pocl", "matmul").read_text())
    first, *_ = planned_cases(study, "pocl", study.workloads["matmul"], stored_probe(study, "pocl"))
    (source,) = {r.conditions["source"] for r in released.records() if r.workload == "matmul"}
    assert tuned.parameters(first.shared | {"source": source}, first.case.identity)
    assert not first.tuned  # today's kernel has other parameters


def test_bundle_verifies_and_gives_the_same_figures(released, rows):
    (bundle,) = released.root.parent.rglob("bundle.zip")
    said = released.command("verify", bundle).stdout
    assert f"samples of {len(all_records(released))} records" in said
    frame = provenbench.load_results(bundle, all=True)
    medians = frame.dropna(subset="median").set_index("id")["median"].to_dict()
    assert medians == pytest.approx({r["id"]: r["median"] for r in rows if r["median"]}, rel=1e-12)


@pytest.mark.parametrize(
    ("released", "lock"),
    [("0.2", "envs/pocl-7.lock"), ("0.2", "containers/rusticl.lock"), ("0.3", "envs/small.lock")],
    indirect=["released"],
)
def test_lock_opens_whole(released, lock):
    stored = json.loads((released.root / lock).read_text())["platforms"]["linux-64"]
    packages = pinned(find_definition(Path(lock).stem, released.root), "linux-64").packages
    assert stored.items() <= packages.model_dump().items() and stored["conda"]
    assert is_stored_json(released.root / lock, "requested")  # so `lock` may replace it


@pytest.mark.system
@only("0.2")
def test_snakefile_and_profile_that_init_wrote_still_run(released):
    released.edit("config/config.yaml", "  echo:", "  renamed:")
    released.write("results/figures/mine.png", "not drawn by provenbench")
    released.command("run", "--workload", "renamed")
    with (released.root / "results/summary.csv").open(newline="") as file:
        table = [row for row in csv.DictReader(file) if row["workload"] in ("renamed", "matmul")]
    assert [row["median"] for row in table[:2]] == ["3.1", "7.0"]
    assert [row["status"] for row in table[2:]] == ["pending"] * 3
    drawn = {path.stem for path in released.root.glob("results/figures/*.png")}
    assert drawn >= {"renamed", "mine"}
