import pytest
from studies import HOST


def classes(study):
    return [(r["evidence"], r["status"], r["median"]) for r in study.rows(everything=True)]


def test_failed_rerun_takes_the_figure_out_of_today(study):
    study.says("right, took 1 ms").measure()
    study.says("took 2 ms").measure()
    assert classes(study) == [("current", "wrong", None), ("historical", "ok", 1)]


@pytest.mark.system
def test_exclusion_and_its_undoing(study):
    study.says("right, took 1 ms").command("run")
    study.command("run", "--force")
    newest = study.records()[-1].id
    stored = {path: path.read_bytes() for path in study.root.glob("results/records/*/*/*")}
    assert "--reason" in study.command("exclude", newest, status=2).stderr
    assert "no result" in study.command("exclude", "0" * 16, "--reason", "x", status=2).stderr

    study.command("exclude", newest[:8], "--reason", "the fan failed")
    assert classes(study) == [
        ("current", "pending", None),
        ("historical", "ok", 1),
        ("excluded", "ok", 1),
    ]
    assert study.rows(everything=True)[-1]["reason"] == "the fan failed"
    assert ",ok," not in (study.root / "results/summary.csv").read_text()
    assert not list(study.root.glob("results/figures/*"))
    assert "the fan failed" in study.command("status").stdout

    study.command("exclude", newest, "--undo")
    assert classes(study) == [("current", "ok", 1), ("historical", "ok", 1)]
    assert all(path.read_bytes() == data for path, data in stored.items())


@pytest.mark.system
def test_carried_forward_rows_are_marked(study):
    study.says("right, took 1 ms", {"old": HOST}).measure()
    study.says("right, took 2 ms", {"old": HOST}).measure()
    first = study.records()[0]
    for selector, median in (("old", 2), (first.id, 1), (f"old@{first.date}", 1)):
        rows = study.says("right, took 3 ms", carry_forward=[selector]).measure()
        assert [(row["target"], row["evidence"], row["median"]) for row in rows] == [
            ("cpu", "current", 3),
            ("old", "carried-forward", median),
        ]
    assert "old (carried-forward)" in study.command("run").stdout
    assert "old (carried-forward)" in (study.root / "results/figures/w.svg").read_text()
    study.command("exclude", first.id, "--reason", "doubted")
    assert "no historical result" in study.command("results").stderr
    assert [row["target"] for row in study.rows()] == ["cpu"]


def test_history_names_a_driver_change(study, plug_in):
    for driver in ("pocl-6", "pocl-7"):
        plug_in(driver)
        study.says("right, took 1 ms", {"card": HOST | {"device": {"type": "cpu"}}}).measure()
    old, new = study.json("history")
    assert (old["records"], new["records"]) == ({"historical": 1}, {"current": 1})
    assert "driver 6.0 → 7.1" in new["changed"]
    (row,) = study.json("compare", f"card@{old['date']}", "card")
    assert (row["differs"]["driver"], row["evidence_a"]) == (["6.0", "7.1"], "historical")
