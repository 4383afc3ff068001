"""`provenbench time`, and the keys of the config that its study uses."""

import os
import sys

import pytest
from studies import assert_no_figure, by, passed

from provenbench.worker.supervision.command_cases import is_locale_variable

TOOL = """#!/bin/sh
sleep {seconds}; cat "$1"
"""


@pytest.fixture
def folder(study):
    study.write("old/tool", TOOL.format(seconds=0.3))
    study.write("new/tool", TOOL.format(seconds=0))
    study.write("my {data}", "checksum 42\n")
    return study


@pytest.mark.system
def test_commands_run_here_and_the_saved_study_repeats_them(folder):
    commands = ["false", "old/tool 'my {data}'", "new/tool 'my {data}'", "echo checksum 41"]
    options = "--check-stdout", r"checksum 42\b", "--runs", 4, "--save", "kept"
    crashed, old, new, wrong = folder.json("time", *commands, *options, status=1)
    assert [row["name"] for row in (crashed, old, new, wrong)] == commands
    assert (crashed["status"], wrong["status"], wrong["median"]) == ("crashed", "wrong", None)
    assert (old["status"], old["ratio"], old["median"] > 300) == ("ok", 1, True)
    assert new["ratio_low"] <= new["ratio"] <= new["ratio_high"]
    assert new["ci_low"] / old["ci_high"] <= new["ratio"] <= new["ci_high"] / old["ci_low"] < 1
    assert not (folder.root / "results").exists()

    again = type(folder)(folder.root / "kept").measure()
    assert [row["status"] for row in again] == ["crashed", "ok", "ok", "wrong"]
    folder.edit("my {data}", "42", "43")
    assert type(folder)(folder.root / "kept").rows()[1]["status"] == "pending"
    assert "exists already" in folder.command("time", "true", "--save", "kept", status=2).stderr


def test_same_output_compares_every_byte(folder):
    commands = r"printf 'a\376'", r"printf '\141\376'", r"printf 'a\377'"
    rows = folder.json("time", *commands, "--same-output", "--runs", 2, status=1)
    assert [row["status"] for row in rows] == ["ok", "ok", "wrong"]


def test_no_check_or_no_output_is_unverified(folder):
    shown = folder.command("time", "true", "true", "--same-output", "--runs", 2)
    assert shown.stdout.count("unverified") == 2 and "checks nothing" in shown.stderr
    assert shown.stdout.endswith("The answers were not verified.\n")


def test_prepare_comes_before_each_run(folder):
    options = "--prepare", "cp 'my {data}' copy", "--check-stdout", "removed", "--runs", 2
    assert folder.json("time", "rm -v copy", *options)[0]["status"] == "ok"


def test_peak_memory_is_the_commands_own(folder):
    large = f"{sys.executable} -S -c 'x = b\"x\" * 2**28'"
    small, large = folder.json("time", "true", large, "--runs", 2)
    assert 0 < small["peak_memory_bytes"] < 2**23
    assert large["peak_memory_bytes"] == pytest.approx(2**28, rel=0.1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ls | wc"], "use `sh -c"),
        (["echo 'a"], "no closing quotation"),
        ([" "], "empty"),
        (["ls", "--check-stdout", "("], "not a regular expression"),
        (["ls", "--check-stdout", ".*"], "matches any output"),
        (["ls", "--same-output"], "a second command"),
        (["ls", "ls", "--same-output", "--any-output"], "contradict"),
    ],
)
def test_bad_usage_is_refused(study, words, message):
    assert message in study.command("time", *words, status=2).stderr


def test_config_with_no_targets_means_this_machine(study):
    study.configure()
    workloads = "{s: {uses: saxpy.py}, c: {command: echo hi, check: {stdout: hi}}}"
    study.write("config/config.yaml", f"workloads: {workloads}\nprotocol: {{processes: 1}}\n")
    rows = passed(study.measure())
    assert {(row["target"], row["device"]) for row in rows} == {("local", rows[0]["device"])}


def test_this_machine_has_its_opencl_device(study, plug_in):
    plug_in("pocl-7")
    gemm = "{uses: gemm, axes: {shape: 9x9x9, implementation: [builtin, cublas]}}"
    workloads = f"{{m: {gemm}, c: {{command: echo hi, check: {{stdout: hi}}}}}}"
    study.write("config/config.yaml", f"workloads: {workloads}\nprotocol: {{processes: 1}}\n")
    builtin, cublas, command = by(study.measure(), "workload", "case").values()
    assert builtin["device_median"] > 0 and command["driver"] == "none"
    assert_no_figure(cublas, "skipped", "needs an NVIDIA GPU")


def test_commands_whose_outputs_differ_get_times_and_no_verdict(study):
    commands = "time", "sh -c 'sleep 0.1; echo 7'", "echo 8", "--runs", 3
    for row in study.json(*commands):
        assert row["median"] > 0 and "outputs of" in row["notes"]
        assert (row["ratio"], row["ratio_low"], row["verdict"]) == (None, None, "incomparable")
    shown = study.command(*commands).stdout
    assert shown.splitlines()[-1].startswith("No verdict: the outputs of `sh -c")
    assert not any(word in shown for word in ("fast", "better", "worse", "ratio"))


@pytest.mark.parametrize(
    ("words", "is_compared"),
    [
        (["echo 7", "expr 3 + 4"], True),
        (["echo 7", "echo 8", "--any-output"], True),
        (["echo ok 7", "echo ok 8", "--check-stdout", "ok"], True),
        (["true", "echo 8", "--same-output"], False),
        (["echo 7", "sh -c 'cat answer || echo 7; echo 8 > answer'"], False),
        (["head -c 34000000 /dev/zero", "head -c 35000000 /dev/zero"], False),
    ],
    ids=["equal", "meant", "checked", "first is silent", "differs later", "too long"],
)
def test_a_ratio_needs_equal_outputs_or_a_check(study, words, is_compared):
    _, second = study.json("time", *words, "--runs", 2)
    assert second["median"] > 0 and (second["ratio"] is not None) == is_compared


@pytest.mark.system
def test_killed_work_gets_no_time_unless_it_is_a_server(study):
    words = "time", "sh -c 'sleep 9999 >/dev/null 2>&1 &'", "--runs", 1, "--timeout", 2
    (killed,) = study.json(*words, status=1)
    assert killed["median"] is None and "--servers" in killed["reason"]
    (server,) = study.json(*words, "--servers")
    assert server["median"] > 0 and "not timed" in server["notes"]


@pytest.mark.parametrize(("locale", "characters"), [({"LANG": "C.UTF-8"}, 2), ({}, 3)])
@pytest.mark.system
def test_the_locale_is_kept_and_saved(study, monkeypatch, locale, characters):
    for name in list(filter(is_locale_variable, os.environ)):
        monkeypatch.delenv(name)
    for name, value in locale.items():
        monkeypatch.setenv(name, value)
    (study.root / "word").write_bytes("aß".encode())
    commands = "wc -m word", f"echo {characters} word"
    rows = passed(study.json("time", *commands, "--same-output", "--runs", 1, "--save", "kept"))
    assert rows[0]["locale"] == (locale or {"LANG": "C"})

    monkeypatch.setenv("LC_ALL", "C" if locale else "C.UTF-8")
    saved = type(study)(study.root / "kept")
    passed(saved.measure())
    assert saved.load().config.targets["local"].env == rows[0]["locale"]
    assert "variable LANG" in saved.records()[0].conditions


def test_it_stops_as_soon_as_the_verdict_is_sure(study):
    _, slow = study.json("time", "true", "sleep 0.3", "--save", "kept")
    records = type(study)(study.root / "kept").records()
    assert slow["verdict"] == "worse" and len(records[0].processes) >= 6
    assert {process.round for process in records[0].processes} == {
        process.round for process in records[1].processes
    }
