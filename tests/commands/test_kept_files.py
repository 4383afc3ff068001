"""`keep` stores files of a command's last process beside its record."""

import pytest

from provenbench.model.errors import Problem

COUNTING = """#!/bin/sh
echo run >> "$1"
mkdir -p out/deep
wc -l < "$1" > "count-$2.txt"
touch out/deep/trace other.log
ln -sf /etc/passwd link.txt
echo "$3"
"""


def keeping(study, tmp_path, says="right", **more):
    study.write("count", COUNTING)
    command = ["{study}/count", f"{tmp_path}/runs-{{n}}", "{n}", says]
    entry = {"command": command, "check": {"stdout": "right"}, "axes": {"n": [1, 2]}}
    return study.configure({"w": entry | more}, protocol={"processes": 2})


def kept(study, record):
    folder = study.root / "results/kept" / record.id
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("cwd", [{}, {"cwd": "work"}])
def test_the_last_process_files_are_kept_with_their_own_case(study, tmp_path, cwd):
    study.write("work/count-old.txt", "left from before")
    keeping(study, tmp_path, keep=["*.txt", "out"], **cwd).measure()
    for record in study.records():
        name, runs = f"count-{record.axes['n']}.txt", tmp_path / f"runs-{record.axes['n']}"
        last = f"{len(runs.read_text().splitlines())}\n"
        assert kept(study, record) == {name: last, "out/deep/trace": ""}
        assert record.about["kept"] == [name, "out/deep/trace"]


def test_a_failed_process_keeps_its_files_and_no_match_is_said(study, tmp_path):
    keeping(study, tmp_path, says="no", keep="count-{n}.txt").measure()
    assert [len(kept(study, record)) for record in study.records()] == [1, 1]
    rows = keeping(study, tmp_path, keep="perf.data").measure()
    assert all("kept=nothing" in row["details"] for row in rows)


@pytest.mark.parametrize("pattern", ["/etc/*", "../x", "a**b", "."])
def test_a_pattern_must_stay_in_the_working_folder(study, tmp_path, pattern):
    with pytest.raises(Problem, match=r"workloads\.w\.keep"):
        keeping(study, tmp_path, keep=pattern).load()
