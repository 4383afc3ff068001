"""A bundle holds only the part of a source that was used, and that part builds again."""

import shutil
import zipfile

import pytest
from repositories import Repository
from studies import SAXPY, TOOK, StudyFolder, passed

from provenbench.bundles import file_rules
from provenbench.bundles.merging import merge_bundles
from provenbench.bundles.packing import write_bundle
from provenbench.records.store import Store
from provenbench.study.request import StudyFolder as Folder

pytestmark = pytest.mark.system

BUILD = """set -e
test -s only-examined
set -- counted/*; test $# = 2
mv renamed.in renamed
echo appended >> appended
cat renamed appended alias/text sub/part > out/joined
"""
CHECK = {"stdout": r"one\ntwo\nappended\nthree\nfour\ntook"}


def write_source(source):
    files = {"build.sh": BUILD, "renamed.in": "one\n", "appended": "two\n", "real/text": "three\n"}
    files |= {"run.sh": 'cat "${0%/*}/out/joined"; echo took 1 ms', "only-examined": "x"}
    for name in ("counted/a", "counted/b", "out/notes", "unread/plan"):
        files[name] = "never read"
    for name, text in files.items():
        source.write(name, text)
    (source.root / "alias").symlink_to("real")


def configure(study, **build):
    entry = {"build": {"command": "sh build.sh", **build}, "command": "sh {build}/run.sh"}
    return study.configure({"w": entry | {"metric": TOOK, "check": CHECK}})


def bundled(study, path):
    passed(study.measure())
    said = "\n".join(write_bundle(study.load(), path))
    with zipfile.ZipFile(path) as archive:
        return said, b"".join(map(archive.read, archive.namelist()))


def assert_current_and_builds_again(bundle, folder):
    """Merge a bundle into an empty folder, and measure there."""
    again = StudyFolder(folder)
    merge_bundles(Folder(again.root), [bundle])
    (merged,) = passed(again.rows())
    (measured,) = (row for row in passed(again.measure()) if row["id"] != merged["id"])
    assert (merged["evidence"], measured["details"]) == ("current", merged["details"])


@pytest.mark.parametrize("source", ["lib", "../lib", "."])
def test_folder_in_no_repository(study, tmp_path, source):
    study = StudyFolder(tmp_path / "first")
    folder = StudyFolder(study.root / source)
    write_source(folder)
    folder.write("sub/part", "four\n")
    folder.write(".gitignore", "*.private\n")
    folder.write("counted/.a.private", "ignored")
    said, everything = bundled(configure(study, source=source), tmp_path / "b.zip")
    assert b"never read" not in everything and b"unread" not in everything
    assert b".a.private" not in everything and ".a.private (git ignores it" in said
    shutil.rmtree(folder.root)
    assert_current_and_builds_again(tmp_path / "b.zip", tmp_path / "again")


@pytest.mark.parametrize("subfolder", [".", "part"])
def test_commit_with_a_submodule(tmp_path, subfolder):
    library, study = Repository(tmp_path / "library"), Repository(tmp_path / "first")
    library.write("part", "four\n")
    library.write("spare", "never read")
    library.commit()
    source = StudyFolder(study.root / subfolder)
    write_source(source)
    study.write("shared", "")
    source.edit("build.sh", "set -e", f"set -e; cat {'' if subfolder == '.' else '../'}shared")
    allowed = ("-c", "protocol.file.allow=always")
    study.git(*allowed, "submodule", "add", "-q", library.root, f"{subfolder}/sub")
    configure(study, source=subfolder, ref="HEAD").commit()
    _, everything = bundled(study, tmp_path / "b.zip")
    assert b"never read" not in everything
    for repository in (study, library):
        shutil.rmtree(repository.root)
    assert_current_and_builds_again(tmp_path / "b.zip", tmp_path / "again")


def test_record_that_does_not_say_what_was_used_gets_the_tracked_files(tmp_path):
    study = Repository(tmp_path / "first")
    write_source(study)
    study.write("sub/part", "four\n")
    study.write("build.log", "tracked log")
    configure(study, source=".").commit()
    study.write("scratch.txt", "not tracked")
    study.measure()
    (record,) = study.records()
    del record.about["build"]["files_used"]
    Store(study.load().results).add(record)
    said, everything = bundled(study, tmp_path / "b.zip")
    assert b"never read" in everything and "scratch.txt (git does not track it" in said
    assert b"not tracked" not in everything and b"tracked log" not in everything


def test_git_decides_what_is_ignored_in_nested_repositories(tmp_path):
    outer = Repository(tmp_path / "outer")
    outer.write(".gitignore", "private/\n*.tmp\n")
    outer.write(".git/info/exclude", "excluded\n")
    inner, private = (Repository(outer.root / name) for name in ("inner", "private"))
    inner.write(".gitignore", "*.o\n")
    forced = outer.write("forced.tmp", "")
    outer.git("add", "--force", "forced.tmp")
    kept = [forced, inner.write("a.tmp", ""), outer.write(":odd\nname", "")]
    hidden = [outer.write("excluded", ""), inner.write("a.o", ""), private.write("a.c", "")]
    assert file_rules.git_ignored(kept + hidden, outer.root) == set(hidden)
    assert file_rules.git_ignored([hidden[-1]], private.root) == set()  # a source that is named


def test_files_that_the_harness_reads_from_a_build(tmp_path):
    study = Repository(tmp_path / "first")
    for name in ("input", "reference", "prepared", "checked"):
        study.write(f"src/{name}", "1\n")
    study.write("src/spare", "never read")
    study.write("src/prepare.sh", 'cat "${0%/*}/prepared"')
    study.write("src/check.sh", 'cat "${0%/*}/checked"')
    checks = [{"file": "out", "against": "{build}/{name}"}, {"command": "sh {build}/check.sh"}]
    entry = {"command": "tee out", "stdin": "{build}/input", "prepare": "sh {build}/prepare.sh"}
    entry |= {"build": {"source": "src"}, "check": checks, "axes": {"name": "reference"}}
    _, everything = bundled(study.configure({"w": entry}), tmp_path / "b.zip")
    assert b"never read" not in everything
    assert_current_and_builds_again(tmp_path / "b.zip", tmp_path / "again")


def test_modules_that_a_python_workload_imports_from_a_build(tmp_path):
    study = Repository(tmp_path / "first")
    study.write("src/package/__init__.py", "from pathlib import Path\nfrom package import part")
    study.write("src/package/part.py", "TWO = int(open(__file__[:-2] + 'txt').read())")
    study.write("src/package/part.txt", "2")
    study.write("docs/spare", "never read")
    imports = "import numpy as np\n    from package.part import TWO"
    study.write("w.py", SAXPY.replace("import numpy as np", imports).replace("(2 *", "(TWO *"))
    study.configure({"w": {"uses": "w.py", "build": {"ref": "HEAD"}}}).commit()
    _, everything = bundled(study, tmp_path / "b.zip")
    assert b"never read" not in everything
    assert_current_and_builds_again(tmp_path / "b.zip", tmp_path / "again")


def test_a_file_that_a_case_reads_and_rewrites_is_packed(study, tmp_path):
    study.write("count", "1\n")
    counting = ["sh", "-c", "n=$(cat count); echo $n-kept > count; echo took 1 ms"]
    study.configure({"w": {"command": counting, "cwd": ".", "check": {"stdout": "took"}}})
    assert b"1-kept" in bundled(study, tmp_path / "out.zip")[1]


def test_a_used_file_with_an_access_token_is_left_out_unless_it_is_named(study, tmp_path):
    token = "ghp" + "_MadeUp0123456789abcdefghij"
    study.write("settings.sh", f"GH={token}\n")
    study.write("run.sh", "hf_load_the_model_v2_weights=1; . ./settings.sh; echo took 1 ms")
    entry = {"command": "sh run.sh", "cwd": ".", "check": {"stdout": "took"}}
    said, packed = bundled(study.configure({"w": entry}), tmp_path / "out.zip")
    assert token.encode() not in packed and b"hf_load" in packed
    assert "settings.sh (it holds what looks like an access token" in said
    study.configure({"w": entry | {"files": "settings.sh"}})
    assert token.encode() in bundled(study, tmp_path / "out.zip")[1]
