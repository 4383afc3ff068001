"""Most tests fork the command with every module imported, which could hide a missing import."""

import pytest


@pytest.mark.system
def test_commands_work_in_a_new_python(study, tmp_path):
    def said(*words, status=0):
        done = study.command(*words, status=status, fresh=True)
        return done.stdout + done.stderr

    targets = {name: {"environment": "host"} for name in ("old", "new")}
    row, _ = study.says("right, took 7 ms", targets).measure()
    study.write("theirs.csv", "name,time_ms\nsort,2\n")
    assert "workloads" in said("schema")
    assert row["date"][:10] in said("history")
    assert "same" in said("compare", "old", "new")
    assert said("diagnose", "--format", "json").startswith("[")
    assert "true" in said("time", "true", "--runs", 3)
    assert "report.html" in said("report")
    said("bundle", "--output", tmp_path / "b.zip")
    assert "Unsigned" in said("verify", tmp_path / "b.zip")
    (tmp_path / "merged").mkdir()
    said("-C", tmp_path / "merged", "merge", tmp_path / "b.zip")
    assert (tmp_path / "merged/results/summary.csv").exists()
    said("import", "theirs.csv")
    said("exclude", row["id"], "--reason", "a fan stood still")
    page = (study.root / "results/report.html").read_text()
    assert "a fan stood still" in page and "sort" in page
