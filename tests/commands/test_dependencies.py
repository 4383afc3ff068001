"""What a command, a build or a Python workload uses is observed, and enters its key."""

import contextlib
import os
import socket
import sqlite3
import subprocess
import sys

import pytest
from studies import HOST, POCL, SAXPY, TOOK, assert_no_figure, passed

from provenbench.provenance import observed, versions
from provenbench.provenance.probe import stored_probe
from provenbench.records.planned import add_machine_uses, planned_cases

pytestmark = pytest.mark.system

LIBRARY = "int value(void) { return %d; }"
MAIN = '#include <stdio.h>\nint value(void);\nint main(void) { printf("took %d ms", value()); }'


def timed(*words, **more):
    return {"command": list(map(str, words)), "metric": TOOK, "check": {"stdout": "took"}} | more


def medians(study):
    return {row["workload"]: row["median"] for row in passed(study.measure())}


def compile_c(source, output, *flags):
    subprocess.run(["gcc", "-xc", "-", "-o", output, *flags], input=source, text=True, check=True)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    return tmp_path / "outside"


def test_change_behind_any_wrapper_reruns_the_case(study, outside):
    def install(value):
        compile_c(LIBRARY % value, outside / "libv.so", "-shared", "-fPIC")
        (outside / "value").write_text(str(value))
        study.write("pkg/core.py", f"VALUE = {value}" + "\n" * value)
        (outside / "site-packages/other_name.py").write_text(f"VALUE = {value}" + "\n" * value)

    (outside / "site-packages").mkdir()
    install(1)
    linking = [f"-L{outside}", "-lv", f"-Wl,-rpath,{outside}"]
    compile_c(MAIN, outside / "prog", *linking)
    study.write("main.c", MAIN)
    study.write("pkg/__main__.py", "from .core import VALUE; print('took', VALUE, 'ms')")
    installed = "import other_name; print('took', other_name.VALUE, 'ms')"
    workloads = {
        "wrapped": timed("env", "A=1", "nice", outside / "prog"),
        "shell": timed("sh", "-c", f"cd {outside} && echo took $(cat ../outside/value) ms"),
        "module": timed("env", "PYTHONPATH={study}", sys.executable, "-Sm", "pkg"),
        "installed": timed(
            "env", f"PYTHONPATH={outside}/site-packages", sys.executable, "-Sc", installed
        ),
        "built": timed("{build}/a.out", build={"command": ["gcc", "{study}/main.c", *linking]}),
    }
    assert medians(study.configure(workloads)) == dict.fromkeys(workloads, 1)
    study.write("notes.txt", "unrelated")
    (outside / "unrelated").touch()
    (outside / "value").touch()
    assert {row["status"] for row in study.rows()} == {"ok"}
    install(2)
    assert {row["status"] for row in study.rows()} == {"pending"}
    assert medians(study) == dict.fromkeys(workloads, 2)


def test_build_follows_its_headers_wherever_they_are(study, outside):
    study.write("main.c", f"#include <value.h>\n{MAIN}")
    study.write("Makefile", f"all:\n\tgcc -I{outside}/first -I{outside} {study.root}/main.c\n")
    study.configure({"w": timed("{build}/a.out", build={"command": "make -f {study}/Makefile"})})
    assert_no_figure(study.measure()[0], "crashed", "the build")
    (outside / "value.h").write_text(LIBRARY % 1)
    assert medians(study) == {"w": 1}
    (outside / "value.h").write_text(LIBRARY % 2)
    assert medians(study) == {"w": 2}
    (outside / "first").mkdir()
    (outside / "first/other.h").touch()
    assert medians(study) == {"w": 2}
    (outside / "first/value.h").write_text(LIBRARY % 3)
    assert medians(study) == {"w": 3}


def test_what_appears_or_is_found_elsewhere_reruns_the_case(study, outside, monkeypatch):
    def tool(folder, value):
        study.write(f"{folder}/tool", f"#!/bin/sh\necho took {value} ms\n")

    tool("late", 1)
    (outside / "a").touch()
    monkeypatch.setenv("PATH", f"{study.root}/early:{study.root}/late:{os.environ['PATH']}")
    workloads = {
        "path": timed("sh", "-c", "tool"),
        "optional": timed("sh", "-c", f"test -e {outside}/b && echo took 2 ms || echo took 1 ms"),
        "listed": timed("sh", "-c", f"set -- {outside}/*; echo took $# ms"),
    }
    assert medians(study.configure(workloads)) == dict.fromkeys(workloads, 1)
    tool("early", 2)
    (outside / "b").touch()
    assert medians(study) == dict.fromkeys(workloads, 2)
    tool("other", 3)
    monkeypatch.setenv("PATH", f"{study.root}/other:{os.environ['PATH']}")
    assert medians(study)["path"] == 3 and len(study.records()) == 7
    monkeypatch.setenv("LD_LIBRARY_PATH", str(outside))
    assert "LD_LIBRARY_PATH" in study.command("status").stdout


def test_link_that_leads_elsewhere_reruns_the_case(study, outside):
    for value in "12":
        (outside / value).mkdir()
        (outside / value / "said").write_text(f"took {value} ms")
    (outside / "now").symlink_to("1")
    workloads = {
        "through": timed("cat", outside / "now/said"),
        "entered": timed("sh", "-c", f"cd {outside}/now && cat said"),
        "resolved": timed("sh", "-c", f"cat $(readlink -f {outside}/now/said)"),
    }
    assert medians(study.configure(workloads)) == dict.fromkeys(workloads, 1)
    (outside / "now").unlink()
    (outside / "now").symlink_to("2")
    assert medians(study) == dict.fromkeys(workloads, 2)


def test_files_that_a_case_writes_are_no_inputs_unless_another_hand_changes_them(study):
    study.write("count", "1\n")
    count = "cd {study}; n=$(cat count); echo $((n + 1)) > count; echo took $((n / 100 + 1)) ms"
    workloads = {
        "writes": timed("sh", "-c", "cd {study}; date +%N > out; cat out; echo took 1 ms"),
        "keeps": timed("sh", "-c", count),
        "shares": timed("sh", "-c", f"true; {count}"),
    }
    study.configure(workloads, protocol={"processes": 2})
    assert medians(study) == dict.fromkeys(workloads, 1)
    (study.root / "out").unlink()
    assert "Up to date" in study.command("status").stdout
    study.write("count", "500\n")
    assert medians(study) == {"writes": 1, "keeps": 6, "shares": 6}
    assert len(study.records()) == 5


@pytest.mark.parametrize("place", ["outside", "study"])
def test_a_librarys_database_blocks_no_result(study, outside, place):
    folder = outside if place == "outside" else study.root
    keeping = f"""
    import os, pathlib, sqlite3
    state = sqlite3.connect("{folder}/state.db")
    state.execute("pragma journal_mode=wal")
    state.execute("create table if not exists starts (pid)")
    state.execute("insert into starts values (?)", [os.getpid()])
    state.commit()
    visits = pathlib.Path("{folder}/visits")
    visits.write_text(visits.read_text() + "." if visits.exists() else ".")
    """
    study.write("saxpy.py", keeping + SAXPY)
    workloads = {name: {"uses": "saxpy.py", "axes": {"n": [10, 20]}} for name in "ab"}
    assert len(passed(study.configure(workloads, protocol={"processes": 2}).measure())) == 4
    study.measure()
    assert len(study.records()) == 4


def test_a_database_that_is_only_read_is_an_input(study):
    def store(value):
        with contextlib.closing(sqlite3.connect(study.root / "in.db")) as database, database:
            database.execute(f"pragma user_version = {value}")

    code = "import sqlite3; c = sqlite3.connect('in.db'); "
    code += "print('took', *c.execute('pragma user_version').fetchone(), 'ms')"
    study.configure({"w": timed(sys.executable, "-SBc", code, cwd=".")})
    for value in (1, 2):
        store(value)
        assert medians(study) == {"w": value}
    assert "file:in.db" in study.records()[0].uses


def test_a_file_that_only_later_processes_read_is_an_input(study):
    script = "cd {study}; if [ -e seen ]; then cat later; else echo took 9 ms; fi; touch seen"
    study.configure({"w": timed("sh", "-c", script)})
    for value in (1, 2):
        study.write("later", f"took {value} ms")
        assert medians(study) == {"w": value}


def test_a_cache_that_the_case_made_is_followed(study):
    script = "test -f cache || echo took 1 ms > cache; cat cache"
    assert medians(study.configure({"w": timed("sh", "-c", script, cwd=".")})) == {"w": 1}
    assert study.rows()[0]["status"] == "ok"
    study.write("cache", "took 22 ms")
    assert "state cache changed" in study.command("status").stdout
    assert medians(study) == {"w": 22}


def test_an_input_under_results_is_followed(study):
    study.write("saxpy.py", "\n    open('results/in.txt').read()" + SAXPY)
    workloads = {"w": timed("sh", "-c", "cat results/*.txt", cwd="."), "py": {"uses": "saxpy.py"}}
    study.configure(workloads)
    for value in (1, 2):
        study.write("results/in.txt", f"took {value} ms")
        assert {row["status"] for row in study.rows()} == {"pending"}
        assert medians(study)["w"] == value


def test_a_new_module_reruns_the_case_only_if_it_would_be_imported(study):
    study.write("lib/helper.py", "VALUE = 1")
    script = """
        import helper
        try:
            from faster import VALUE
        except ImportError:
            VALUE = helper.VALUE
        print("took", VALUE, "ms")
    """
    study.write("main.py", script)
    targets = {"cpu": HOST | {"env": {"PYTHONPATH": "lib"}}}
    study.configure({"w": timed(sys.executable, "-SB", "main.py", cwd=".")}, targets)
    assert medians(study) == {"w": 1}
    study.write("unrelated.py", "VALUE = 7")
    assert study.rows()[0]["status"] == "ok"
    study.write("helper.py", "VALUE = 2")
    assert "→ helper.py" in study.command("status").stdout
    assert medians(study) == {"w": 2}
    study.write("lib/faster/__init__.py", "VALUE = 3")
    assert medians(study) == {"w": 3}


def test_a_client_of_a_server_is_measured_again_unless_its_files_are_listed(study):
    study.write("served", "one")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        code = f"import socket; socket.create_connection({address}); print('took 1 ms')"
        client = timed(sys.executable, "-Sc", code)
        study.configure({"unknown": client, "listed": client | {"files": "served"}})
        passed(study.measure())
        passed(study.measure())
    assert sorted(r.workload for r in study.records()) == ["listed", "unknown", "unknown"]
    assert "connects to a server" in study.records()[0].about["unobserved"][0]


def test_many_files_are_kept_as_their_folder(study, outside, monkeypatch):
    monkeypatch.setattr(observed, "MAX_FILES_IN_FOLDER", 20)
    for number in range(30):
        (outside / f"{number % 3}").mkdir(exist_ok=True)
        (outside / f"{number % 3}/{number}").write_text("x")
    study.configure({"w": timed("sh", "-c", f"echo took $(cat {outside}/*/* | wc -c) ms")})
    assert medians(study) == {"w": 30}
    assert not [use for use in study.records()[0].uses if use.endswith("/2/29")]
    (outside / "2/29").write_text("xx")
    assert medians(study) == {"w": 31}


def test_linked_folder_under_files_counts(study, outside):
    (outside / "a").write_text("one")
    (study.root / "data").mkdir()
    (study.root / "data/linked").symlink_to(outside)
    (outside / "loop").symlink_to(study.root / "data")
    passed(study.configure({"w": timed("echo", "took 1 ms", files="data")}).measure())
    (outside / "a").write_text("two")
    assert study.rows()[0]["status"] == "pending"


def test_python_workload_follows_packages_and_subprocesses(study, outside):
    module = outside / "site-packages/import_name/__init__.py"
    module.parent.mkdir(parents=True)
    module.write_text("FACTOR = 2")
    (outside / "site-packages/dist_name-1.0.dist-info").mkdir()
    (outside / "data").write_text("one")
    reading = f"\n    import import_name, os; os.system('cat {outside}/data')"
    study.write("saxpy.py", reading + SAXPY)
    study.configure(targets={"cpu": HOST | {"env": {"PYTHONPATH": f"{outside}/site-packages"}}})
    for path in (module, outside / "data"):
        passed(study.measure())
        path.write_text("FACTOR = 22")
        assert study.rows()[0]["status"] == "pending"


def test_another_machine_goes_by_the_probe(study, outside, monkeypatch):
    def is_current_elsewhere(probe):
        with monkeypatch.context() as patch:
            patch.setattr(versions, "_machine_id", lambda: "the login node")
            return bool(planned_cases(loaded, "cpu", loaded.workloads["w"], probe)[0].record)

    (outside / "said").write_text("took 1 ms")
    passed(study.configure({"w": timed("cat", outside / "said")}).measure())
    (outside / "said").write_text("took 2 ms")
    loaded = study.load()
    probe = stored_probe(loaded, "cpu")
    assert is_current_elsewhere(probe)
    add_machine_uses(loaded, "cpu", probe)
    assert not is_current_elsewhere(probe)


@pytest.mark.parametrize("runtime", ["prefix", pytest.param("docker", marks=pytest.mark.system)])
def test_observed_in_a_pinned_environment(study, runtime):
    study.write("pkg/part.py", "V = 1")
    code = "import sys; sys.path[0] = '{study}'; from pkg.part import V; print('took', V, 'ms')"
    study.configure({"w": timed("python", "-c", code)}, {"t": POCL | {"runtime": runtime}})
    assert medians(study) == {"w": 1}
    assert "unobserved" not in study.records()[0].about
    study.write("pkg/part.py", "V = 22")
    assert medians(study) == {"w": 22}
