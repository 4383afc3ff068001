"""`clean` and a rebuild remove only what provenbench wrote to the cache."""

import hashlib

import pytest

from provenbench.environments import datasets, folders
from provenbench.environments.cleaning import clean
from provenbench.model.errors import MachineFault, Problem
from provenbench.study.config import Dataset

SHORT = "0123456789abcdef"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def environment(cache):
    folder = folders.Folder(
        cache / "environments" / SHORT / "env", "it", lambda path: put(path / "lib/a.so", "whole")
    )
    folder.build()
    return folder


def dataset(tmp_path, *names):
    put(tmp_path / "train", "digits")
    files = {name: {"sha256": sha256("digits"), "sources": [name]} for name in names}
    return Dataset.model_validate({"files": files})


def test_clean_frees_what_provenbench_wrote_and_nothing_else(cache, tmp_path):
    put(environment(cache).path / "lib/__pycache__/a.pyc")
    put(cache / "packages" / sha256("archive") / "a-1-0.conda", "archive")
    with folders.using_compiled(cache / "compiled" / f"{SHORT}-prefix"):
        put(cache / "compiled" / f"{SHORT}-prefix" / "kernel")
    datasets.fetch("whole", dataset(tmp_path, "train"), tmp_path)
    with pytest.raises(MachineFault):
        datasets.fetch("half", dataset(tmp_path, "train", "missing"), tmp_path)
    names = ["notes.txt", "images/holiday/1.jpg", "environments/ml/bin/python", "compiled/a.out"]
    names += ["extensions/editor/x.js", "packages/a.whl", "index/index.json", "datasets/iris.csv"]
    names += [f"{kind}/{'f' * 16}/a.csv" for kind in ("datasets", "environments", "images")]
    names += [f"{kind}/{'f' * 64}/a.whl" for kind in ("packages", "repositories")]
    mine = {put(cache / name) for name in names}
    assert "Kept 7 more" in "\n".join(clean(None, dry_run=False))
    assert files_in(cache) == mine


def test_clean_keeps_an_entry_in_which_the_user_put_a_file(cache, tmp_path):
    package = put(cache / "packages" / sha256("archive") / "a-1-0.conda", "archive").parent
    data = datasets.fetch("data", dataset(tmp_path, "train"), tmp_path)
    mine = {put(folder / "mine.txt") for folder in (environment(cache).path, package, data)}
    (cache / "extensions").mkdir()
    (cache / "extensions" / SHORT).symlink_to(tmp_path)
    said = "\n".join(clean(None, dry_run=False))
    assert mine <= files_in(cache) and (cache / "extensions" / SHORT).is_symlink()
    assert f"Kept {package}: provenbench did not write its mine.txt" in said


def test_rebuild_of_a_damaged_environment_loses_no_file_of_the_users(cache):
    folder = environment(cache)
    beside, inside = put(folder.path.parent / "backup/a.so"), put(folder.path / "lib/mine.so")
    put(folder.path / "lib/a.so", "wh")
    with pytest.raises(Problem, match=r"did not write .*lib/mine\.so"):
        folder.build()
    inside.rename(beside.with_name("mine.so"))
    folder.build()
    assert (folder.path / "lib/a.so").read_text() == "whole" and beside.exists()
