"""Nothing of a bundle runs before the user agrees, or outside confinement."""

import errno

import pytest
from studies import StudyFolder, passed

from provenbench.bundles import reproducing
from provenbench.bundles.bag import write_bag
from provenbench.bundles.verifying import verified

pytestmark = pytest.mark.system

# Snakemake's own process imports some of these only after it has read the study's Snakefile.
MODULES = ("provenbench", "pydantic", "numpy", "pandas", "scipy", "rich", "dataclasses", "psutil")


@pytest.fixture(scope="module")
def made(module_study):
    """A bundle, and the file that its code creates if it ever runs unconfined."""
    study, mark = module_study, module_study.root.with_name(f"{module_study.root.name}.mark")
    marking = f"import os; os.system('touch {mark}')\n"
    study.write("tool", f"#!/bin/sh\ntouch {mark}\necho right\n")
    entry = {"command": "./tool {*how}", "prepare": "./tool first", "axes": {"how": ["--in full"]}}
    entry |= {"build": {"command": "./tool built"}, "check": {"command": "./tool last"}}
    planted = {f"{name}.py": marking for name in (*MODULES, "planted")}
    planted |= {"matplotlibrc": "backend: module://planted\n", "snakefile": marking}
    planted |= {"Profiles/default/config.yaml": "", "confined.txt": "/\n"}
    passed(study.configure({"w": entry}).measure())
    study.command("bundle", "-o", "plain.zip")
    mark.unlink()
    return repacked(study.root / "plain.zip", planted), mark


def repacked(path, added, name="bundle.zip"):
    """Add files to a bundle's study, as an author who does not use `bundle` can."""
    with verified(path) as bundle:
        payload = {name: bundle.bag.read(f"data/{name}") for name in bundle.bag.under("data/")}
    payload["study/tool"] = path.with_name("tool")  # a path keeps its mode
    payload |= {f"study/{name}": text.encode() for name, text in added.items()}
    write_bag(path.with_name(name), payload, {}, None)
    return path.with_name(name)


def test_without_a_terminal_it_lists_the_code_and_needs_yes(study, made):
    bundle, mark = made
    said = study.command("reproduce", bundle, "again", status=2).stderr
    steps = "build: ./tool built", "prepare: ./tool first", "check: ./tool last", "'--in full'"
    assert all(step in said for step in steps) and "`--yes`" in said
    assert not mark.exists() and list(study.root.iterdir()) == []


def test_study_stays_confined_until_the_user_says_otherwise(study, made):
    bundle, mark = made
    study.command("reproduce", bundle, "again", "--yes", fresh=True)
    again = StudyFolder(study.root / "again")
    again.command("--cores", 1, "--forceall", module="snakemake", fresh=True)
    assert len(passed(again.rows(everything=True))) == 2 and not mark.exists()
    assert not {"matplotlibrc", "snakefile", "Profiles"} & {p.name for p in again.root.iterdir()}
    again.command("run", "--force", "--unconfined")
    assert mark.exists()
    mark.unlink()


def test_merged_study_is_confined_to_the_bundles_files(study, made):
    bundle, mark = made
    study.write("diary.txt", "made up")
    study.command("merge", bundle)
    passed(row for row in study.measure() if row["target"] == "cpu")
    listed = (study.root / "confined.txt").read_text().splitlines()
    assert "./tool" in listed and not {"/", "./diary.txt"} & {*listed} and not mark.exists()


def test_merge_adds_nothing_to_the_users_folders(study, made):
    study.write(".venv/pyvenv.cfg", "")
    bundle = repacked(made[0].with_name("plain.zip"), {".venv/lib/start.pth": "import os"}, "v.zip")
    assert ".venv exists already" in study.command("merge", bundle, status=2).stderr
    assert [path.name for path in study.root.rglob("*")] == [".venv", "pyvenv.cfg"]


def test_full_disk_leaves_nothing_unpacked(study, made, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with verified(made[0]) as bundle:
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(reproducing.shutil, "copyfile", fail)
            reproducing.unpack(bundle, study.root / "again", print)
        assert list(study.root.iterdir()) == []
        reproducing.unpack(bundle, study.root / "again", print)
    assert list(StudyFolder(study.root / "again").load().workloads) == ["w"]
