"""Commands that measure nothing leave the outputs as a sweep would."""

import shutil

import pytest
from studies import StudyFolder

from provenbench.records import store
from provenbench.sweep.outputs import update_outputs


def outputs(study):
    paths = (path for path in (study.root / "results").rglob("*") if "logs" not in path.parts)
    kinds = ".csv", ".html", ".png", ".svg"
    return {path.name: path.read_bytes() for path in paths if path.suffix in kinds}


def test_commands_and_sweeps_agree_on_the_outputs(study, tmp_path):
    study.says("right, took 1 ms").command("run")
    swept, (record,) = outputs(study), study.records()
    assert swept.keys() == {"summary.csv", "cpu.csv", "report.html", "w.png", "w.svg"}

    copy = StudyFolder(shutil.copytree(study.root, tmp_path / "copy"))
    for name in swept:
        next(copy.root.glob(f"results/**/{name}")).unlink()
    update_outputs(copy.load())
    assert outputs(copy) == swept

    note = store.Exclusion(id=record.id, reason="a fan stood still", date="2026-01-01")
    store.exclude(study.load().results, note)
    update_outputs(study.load())
    assert b"a fan stood still" in outputs(study)["report.html"] and "w.png" not in outputs(study)

    # The list of records is again the one whose checksum Snakemake noted in the first sweep.
    store.restore(study.load().results, record.id)
    study.command("run")
    assert outputs(study) == swept


@pytest.mark.system
def test_studys_files_do_not_hide_libraries_from_jobs(study):
    study.command("init", ".")
    study.write("seaborn.py", "raise SystemExit('the study was imported')")
    study.says("right, took 1 ms").command("--cores", 2, module="snakemake", fresh=True)
    assert "w.png" in outputs(study)
