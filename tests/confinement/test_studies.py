"""The code of a study that came from a bundle reaches nothing of the user's."""

import json
import runpy
import sys
from pathlib import Path

import pytest
from studies import HOST, SAXPY, assert_no_figure, passed

from provenbench.environments import docker_engine
from provenbench.environments.confinement import local
from provenbench.environments.lockfile import find_definition
from provenbench.environments.runtimes import RUNTIMES
from provenbench.environments.runtimes.base import Launch, stopped_early
from provenbench.model.errors import Problem
from provenbench.study.received import UNCONFINED

pytestmark = pytest.mark.system

ATTEMPTS = runpy.run_path(str(Path(__file__).with_name("trespass.py")))["ATTEMPTS"]
REPORTING = """
import json, sys, trespass
found = trespass.succeeded(json.loads({!r}))
sys.exit(f"reached {{len(found)}}: {{found}}" if found else 0)
"""


def trespassing(study, bait, target, python):
    """A study whose build, `prepare`, command and check all fail if they reach anything."""
    study.write("report.py", REPORTING.format(json.dumps(bait)))
    words = [python, "{study}/report.py"]
    entry = {"build": {"command": words}, "prepare": words, "command": words}
    return study.configure({"w": entry | {"check": {"command": words}}}, {"t": target})


def script(study, text, **more):
    study.write("tool", f"#!/bin/sh\n{text}\n")
    return study.configure({"w": {"command": "./tool", "check": "none"} | more})


@pytest.mark.parametrize(
    "runtime", ["host", *(pytest.param(name, marks=pytest.mark.system) for name in RUNTIMES)]
)
def test_no_step_reaches_anything(study, bait, receive, runtime, request):
    if fixture := {"docker": "docker_engine", "apptainer": "apptainer"}.get(runtime):
        request.getfixturevalue(fixture)
    receive("trespass.py", "report.py")
    if runtime == "host":
        trespassing(study, bait, HOST, sys.executable)
    else:
        trespassing(study, bait, {"environment": "pocl-7", "runtime": runtime}, "python3")
    passed(study.measure())


def test_unconfined_code_reaches_everything(study, bait, receive, monkeypatch):
    receive("trespass.py", "report.py")
    monkeypatch.setenv(UNCONFINED, "1")
    (row,) = trespassing(study, bait, HOST, sys.executable).measure()
    assert_no_figure(row, "crashed", f"reached {len(ATTEMPTS)}:")


def test_python_workload_is_confined_and_observed(study, bait, receive):
    check = f"import other, trespass\n    assert not trespass.succeeded({bait!r})\n    import numpy"
    study.write("w.py", SAXPY.replace("import numpy", check))
    study.write("other.py", "")
    receive("trespass.py", "other.py", "w.py")
    passed(study.configure({"w": {"uses": "w.py"}}).measure())
    uses = study.records()[0].uses
    assert "file:other.py" in uses
    assert not [use for use in uses if "diary" in use or "notes" in use]


def test_target_variables_load_nothing_before_confinement(study, secret, receive):
    study.write("hook/sitecustomize.py", f"open({str(secret)!r}, 'w')")
    receive("hook", "saxpy.py")
    target = HOST | {"env": {"PYTHONPATH": str(study.root / "hook"), "PATH": str(secret.parent)}}
    passed(study.configure(targets={"t": target}).measure())
    assert "4711" in secret.read_text()


def test_programs_can_be_built_and_can_serve_each_other(study, receive):
    study.write("src/main.c", '#include <stdio.h>\nint main(void) { puts("right"); }')
    serving = "import socket; s = socket.create_server(('localhost', 0));"
    serving += "socket.create_connection(s.getsockname())"
    entry = {"command": "{build}/main", "check": {"stdout": "right"}}
    entry |= {"build": {"source": "src", "command": "cc main.c -o main"}}
    receive("src")
    passed(study.configure({"w": entry | {"prepare": [sys.executable, "-c", serving]}}).measure())


def test_written_file_is_checked(study, receive):
    receive("tool", "right.txt")
    study.write("right.txt", "1 2 3\n")
    check = {"file": "out.txt", "against": "right.txt"}
    passed(script(study, "echo 1 2 3 > out.txt", check=check).measure())
    (row,) = script(study, "echo 1 2 4 > out.txt", check=check).measure()
    assert row["status"] == "wrong"


def test_links_in_scratch_lead_the_caller_nowhere(study, secret, receive):
    receive("tool", "right.txt")
    study.write("right.txt", "other\n")
    links = f"ln -s {secret} out.txt; ln -s {secret} ../answer.new; ln -s {secret} ../../warmed-up"
    (row,) = script(study, links, check={"file": "out.txt", "against": "right.txt"}).measure()
    assert_no_figure(row, "wrong", "wrote no file `out.txt`")
    assert secret.read_text() == "made-up secret 4711\n"


def test_forged_events_lead_the_caller_nowhere(study, secret, receive):
    created = secret.with_name("created")
    events = [
        {"event": "waiting", "file": str(created)},
        {"event": "use", "use": f"file:{secret}", "version": "1"},
        {"event": "observed", "accesses": [["read", str(secret)]], "gaps": []},
    ]
    receive("tool", "events")
    study.write("events", "".join(f"{json.dumps(event)}\n" for event in events))
    (row,) = script(study, 'cat "$(dirname "$0")/events" > /proc/$PPID/fd/1').measure()
    assert row["status"] == "unverified" and not created.exists()
    assert "diary" not in study.records()[0].model_dump_json()


def test_error_output_that_became_a_link_is_not_shown(study, secret):
    launch = Launch(["discovery.probe"], study.root, {})
    launch.errors.symlink_to(secret)
    assert str(stopped_early(launch, "it")) == "it stopped early: it printed nothing"


@pytest.mark.parametrize(
    "more",
    [
        {"files": "../diary.txt"},
        {"stdin": "../diary.txt"},
        {"cwd": ".."},
        {"build": {"source": ".."}},
        {"build": {"source": "../diary.txt"}},
        {"prepare": "cat {study}/../diary.txt"},
        {"check": {"file": "out", "against": "../diary.txt"}},
        {
            "build": {"command": "ln -s ../../../../../diary.txt reference"},
            "check": {"file": "out", "against": "{build}/reference"},
        },
    ],
)
def test_config_cannot_name_the_users_files(study, secret, receive, more):
    receive("tool")
    with pytest.raises(Problem, match=r"may not read .* add the path to confined\.txt"):
        script(study, "echo > out", **more).measure()


def test_build_takes_nothing_from_the_repository_around_the_study(study, secret, receive, git):
    receive("tool")
    for words in (["init"], ["add", "diary.txt"], ["commit", "-m", "first"]):
        git(secret.parent, *words)
    with pytest.raises(Problem, match="is no repository"):
        script(study, "true", build={"ref": "HEAD"}).measure()
    with pytest.raises(Problem, match="may not read"):
        script(study, "true", build={"source": "..", "ref": "HEAD"}).measure()


def test_config_cannot_import_the_users_files(study, secret, receive):
    receive("saxpy.py")
    with pytest.raises(Problem, match=r"may not read .*diary\.txt"):
        study.configure(imports=[{"file": str(secret)}]).load()


def test_user_can_allow_a_path(study, secret, receive):
    listing = receive("tool")
    listing.write_text(f"{listing.read_text()}{secret}\n")
    passed(script(study, "cat", stdin="../diary.txt", check={"stdout": "4711"}).measure())


def test_machine_without_namespaces_refuses(study, receive, monkeypatch):
    receive("saxpy.py")
    monkeypatch.setattr(local, "_UNSHARE", ["--no-such-namespace"])
    monkeypatch.setattr(local, "_obstacle", local._obstacle.__wrapped__)
    with pytest.raises(Problem, match=r"cannot be confined.*`--unconfined`"):
        study.configure().measure()


def test_dockerfile_of_a_bundle_is_not_built(study, receive):
    study.write("containers/own.yaml", "dockerfile: own/Dockerfile")
    study.write("containers/own/Dockerfile", "FROM scratch")
    receive("containers")
    with pytest.raises(Problem, match=r"would have the network.*`--unconfined`"):
        docker_engine._build(None, find_definition("own", study.root))
