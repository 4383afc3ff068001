"""Ranges of commits, and the steps in a history."""

import pytest
from studies import StudyFolder

pytestmark = pytest.mark.system
SUBJECT = "Use <b>$HOME</b> & $x^2$ | `y`"


def test_a_range_is_the_first_parents_oldest_first(repository):
    _, second = repository.history(1, 2)
    repository.git("checkout", "-q", "-b", "side")
    repository.commit()
    repository.git("checkout", "-q", "main")
    repository.git("merge", "-q", "--no-ff", "side", "-m", "merge")
    cases = repository.over(["v1", "v1..main"]).load().workloads["w"].cases
    merge = repository.git("rev-parse", "HEAD")
    assert [case.stated["commit"] for case in cases] == ["v1", second, merge]


def test_a_step_is_listed_drawn_and_bundled(repository, tmp_path):
    last = repository.history(10, 10, 10, 10, "broken")[-2]
    repository.write("said.txt", "right, took 12 ms\n")
    step = repository.commit(SUBJECT)
    repository.commit(), repository.commit()
    repository.over("v1..main").command("run", status=1)
    (change,) = repository.json("history", "--changes")
    assert [change[name] for name in ("workload", "case", "target", "at")] == ["w", "", "cpu", step]
    assert change["ratio"] == pytest.approx(1.2) and change["differs"]["commit"][1] == step
    assert change["interleaved"] and change["after"] == last
    assert repository.json("history", "--changes", "--threshold=30%") == []
    findings = {finding["kind"]: finding for finding in repository.json("diagnose")}
    assert SUBJECT in findings["step"]["sentence"]
    drawn = (repository.root / "results/figures/w.svg").read_text()
    assert "&lt;b&gt;$HOME&lt;/b&gt; &amp; $x^2$" in drawn and "×1.20 " in drawn

    repository.command("bundle", "--output", tmp_path / "bundle.zip")
    repository.command("verify", tmp_path / "bundle.zip")
    repository.command("reproduce", tmp_path / "bundle.zip", tmp_path / "again", "--yes", status=1)
    assert [c["at"] for c in StudyFolder(tmp_path / "again").json("history", "--changes")] == [step]


def test_a_step_between_two_runs_may_be_the_machine(repository):
    repository.history(10, 10, 10, 10)
    repository.over("v1..main").measure()
    repository.write("said.txt", "right, took 12 ms\n")
    repository.commit(), repository.commit()
    repository.command("run")
    (change,) = repository.json("history", "--changes")
    assert change["interleaved"] is False
    drawn = (repository.root / "results/figures/w.svg").read_text()
    said = (repository.command(*words).stdout for words in (["history", "--changes"], ["diagnose"]))
    assert "×1.20?" in drawn
    assert all("in different runs" in " ".join(text.split()) for text in (drawn, *said))


def test_a_step_between_dates_says_what_differs(study):
    for number, ms in enumerate((10, 10, 10, 15, 15)):
        study.says(f"right, took {ms} ms", {"cpu": {"env": {"BUILD": str(number)}}}).measure()
    (change,) = study.json("history", "--changes")
    assert (change["at"], change["ratio"]) == (study.records()[3].date, pytest.approx(1.5))
    assert "variable BUILD" in change["differs"]


def test_a_history_says_that_a_failed_result_could_hide_a_step(study):
    study.says("right, took 1 ms").measure()
    study.says("took 90 ms").measure()
    said = study.command("history", "--changes").stdout
    assert said.startswith("No steps.") and "leaves out 1 result that failed" in said
