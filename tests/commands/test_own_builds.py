"""A case that goes past its build, to another copy of the same files, gets no figure."""

import sys

import pytest
from studies import SAXPY, TOOK, assert_no_figure, by

pytestmark = pytest.mark.system

PYTHON = [sys.executable, "-S"]
BENCH = "import mylib; print('took', mylib.COST, 'ms')"


@pytest.fixture
def project(study, git):
    """The study is a repository with two commits, which cost 1 and 2."""
    git(study.root, "init", "-q")
    study.write(".gitignore", "results\n__pycache__\n")
    study.write("bench.py", BENCH)
    study.write("drivers/driver.sh", '. "${0%/*}/helper.sh"; sh "$1/tool.sh"\n')
    study.write("data/input.txt", "the input\n")
    for cost in (1, 2):
        study.write("src/mylib.py", f"COST = {cost}" + "\n" * cost)
        study.write("tool.sh", f"echo took {cost} ms\n")
        study.write("drivers/helper.sh", f"# edition {cost}\n")
        study.write("cost.txt", f"took {cost} ms\n")
        git(study.root, "add", ".")
        git(study.root, "commit", "-qm", f"cost {cost}")
    return study


def at_commits(*words, build=(), commits=("HEAD^", "HEAD"), **more):
    return {
        "build": {"ref": "{commit}"} | ({"command": list(build)} if build else {}),
        "command": list(map(str, words)),
        "metric": TOOK,
        "check": {"stdout": "took"},
        "axes": {"commit": list(commits)},
    } | more


def test_the_checkouts_copy_gives_no_figure(project, tmp_path):
    (tmp_path / "link").symlink_to(project.root / "src")
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/mylib.py").write_text("COST = 2")

    def importing(folder):
        return ["env", f"PYTHONPATH={folder}", *PYTHON, "{build}/bench.py"]

    refused = {
        "named-folder": (importing("{study}/src"), {}, "the checkout's `src/mylib.py`"),
        "cached-bytecode": (importing(project.root / "src"), {}, "the checkout's `src/mylib.py`"),
        "listed": (importing("{study}/src"), {"files": "src/mylib.py"}, "PYTHONPATH={build}/src"),
        "script": ([*importing("{study}/src")[:-1], "{study}/bench.py"], {}, "`src/mylib.py`"),
        "link": (importing(tmp_path / "link"), {}, "the checkout's `src/mylib.py`"),
        "installed": (importing(tmp_path / "site-packages"), {}, "imported `mylib` from"),
        "cwd": (["sh", "-c", "cat {build}/bench.py cost.txt"], {"cwd": "."}, "`cost.txt`"),
        "named-code": (["sh", "{study}/tool.sh"], {}, "the checkout's `tool.sh`"),
        # Observing may fail this one, which must not earn it an unobserved run that passes.
        "suspected": (["sh", "-c", "cat /proc/self/status cost.txt"], {"cwd": "."}, "`cost.txt`"),
        "nothing": (["echo", "took 1 ms"], {}, "used nothing of its build"),
        "build": (
            ["cat", "{build}/out"],
            {"build": ["sh", "-c", f"cat {project.root}/cost.txt > out"]},
            "the build read the checkout's `cost.txt`",
        ),
    }
    workloads = {
        n: at_commits(*w, commits=["HEAD^"], **more) for n, (w, more, _) in refused.items()
    }
    rows = by(project.configure(workloads).measure(), "workload")
    for name, (_, _, because) in refused.items():
        assert_no_figure(rows[name], "crashed", because)


def test_what_the_config_names_is_meant(project):
    reading = "cat {study}/data/* > /dev/null; sh {build}/tool.sh"
    workloads = {
        "import": at_commits("env", "PYTHONPATH={build}/src", *PYTHON, "{study}/bench.py"),
        "driver": at_commits("sh", "{study}/drivers/driver.sh", "{build}", files="drivers"),
        "data": at_commits("cat", "{study}/data/input.txt", "{build}/cost.txt"),
        "listed": at_commits("sh", "-c", reading, files="data"),
        "checked": at_commits("sh", "{build}/tool.sh", cwd=".", check={"command": "cat tool.sh"}),
    }
    rows = project.configure(workloads).measure()
    assert [(row["reason"], row["median"]) for row in rows] == [(None, 1), (None, 2)] * 5


def test_a_python_workload_that_reads_the_checkouts_file_gets_no_figure(project):
    reading = f"\n    import mylib; open('{project.root}/cost.txt').read()"
    project.write("saxpy.py", reading + SAXPY)
    workload = {"uses": "saxpy.py", "build": {"ref": "HEAD^"}}
    project.configure({"reads": workload, "listed": workload | {"files": "cost.txt"}})
    rows = by(project.measure(), "workload")
    assert_no_figure(rows["reads"], "crashed", "the checkout's `cost.txt`")
    assert rows["listed"]["status"] == "ok"


def test_a_product_that_another_build_replaced_gives_no_figure(project, tmp_path):
    def through(place):
        return at_commits("cat", place, build=["cp", "cost.txt", str(place)])

    workloads = {"shared": through(tmp_path / "out"), "apart": through(tmp_path / "out-{commit}")}
    rows = project.configure(workloads).measure()
    shared, apart = ([row for row in rows if row["workload"] == name] for name in workloads)
    assert_no_figure(shared[0], "crashed", "another build has replaced")
    assert [row["median"] for row in (shared[1], *apart)] == [2, 1, 2]
