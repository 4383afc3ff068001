"""A build's tree has what a fresh recursive clone has, and no way back to the user's repository."""

import itertools
import json
import os
import shutil
import subprocess
import time

import pytest
from repositories import Repository
from studies import lacking

from provenbench.measure.builds import BuildFolder
from provenbench.model.errors import Problem
from provenbench.study import revisions
from provenbench.study.checkouts import ObjectStore

LOCAL = ("-c", "protocol.file.allow=always")


@pytest.fixture(autouse=True)
def _private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))


@pytest.fixture
def check_out():
    """Check a revision out as a build does, and return the folder that `{build}` stands for."""
    numbers = itertools.count()

    def check_out(study, ref, source="."):
        home = BuildFolder(study / f"results/builds/{next(numbers):016x}")
        commit = ref and revisions.commit_of(study, source, ref)
        assert commit or not ref
        with home.building_alone():
            home.renew()
            store = ObjectStore(home.path.parent / ".objects")
            revisions.check_out(study, source, commit, home.tree, store)
        return home.working_folder

    return check_out


def files_in(folder):
    paths = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if p.is_file()}


def commit_file(repository, name, text):
    repository.write(name, text)
    return repository.commit()


def clone(repository, folder, *options):
    repository.git(*LOCAL, "clone", "-q", *options, f"file://{repository.root}", folder)
    return folder


@pytest.fixture
def project(repository, tmp_path):
    """A repository whose two commits record different commits of a submodule and of its own."""
    leaf, library = Repository(tmp_path / "leaf"), Repository(tmp_path / "library")
    commit_file(leaf, "size", "small")
    library.git(*LOCAL, "submodule", "add", "-q", "../leaf", "deps/leaf")
    commit_file(library, "speed", "fast")
    repository.git(*LOCAL, "submodule", "add", "-q", "../library", "vendor/lib")
    repository.commit()
    repository.git("tag", "-a", "-m", "old", "old")
    commit_file(leaf, "size", "large")
    library.git(*LOCAL, "submodule", "update", "-q", "--remote")
    commit_file(library, "speed", "slow")
    repository.git(*LOCAL, "submodule", "update", "-q", "--init", "--remote")
    repository.git(*LOCAL, "-C", "vendor/lib", "submodule", "update", "-q", "--init")
    repository.commit()
    return repository


def dependencies(tree):
    return [(tree / "vendor/lib" / name).read_text() for name in ("speed", "deps/leaf/size")]


def go_offline(tmp_path):
    for name in ("leaf", "library"):
        shutil.rmtree(tmp_path / name)


def test_a_checkout_equals_a_recursive_clone(project, check_out, git, tmp_path):
    project.write(".gitattributes", "bench export-ignore\nid export-subst\n*.bat eol=crlf\n")
    for name, text in {"bench/a": "a", "id": "$Format:%H$", "é \n.bat": "a\n"}.items():
        project.write(name, text)
    commit = project.commit()
    expected = files_in(clone(project, tmp_path / "clone", "--recursive"))
    go_offline(tmp_path)
    tree = check_out(project.root, "HEAD")
    revisions.copy_source(project.root, ".", commit, tmp_path / "export")
    assert files_in(tree) == files_in(tmp_path / "export") == expected
    assert not list((tmp_path / "export").rglob(".git"))
    assert git(tree, "describe", "--dirty") == project.git("describe")
    assert git(tree, "status", "--porcelain") == ""
    git(tree, "submodule", "update", "--init", "--recursive")
    status = ("submodule", "status", "--recursive")
    assert git(tree, *status).split()[::3] == project.git(*status).split()[::3]


@pytest.mark.parametrize("since", [("mv", "vendor/lib", "moved"), ("rm", "vendor/lib")])
def test_a_submodule_that_was_moved_or_removed_is_found(project, check_out, tmp_path, since):
    project.git(*since)
    project.commit()
    go_offline(tmp_path)
    assert dependencies(check_out(project.root, "old")) == ["fast", "small"]


def test_an_uninitialised_submodule_is_fetched_elsewhere(project, check_out, tmp_path):
    plain = clone(project, tmp_path / "clone")
    before = {path: path.stat().st_mtime_ns for path in (plain / ".git").rglob("*")}
    assert dependencies(check_out(plain, "old")) == ["fast", "small"]
    assert dependencies(check_out(plain, "WORKTREE")) == ["slow", "large"]
    assert {path: path.stat().st_mtime_ns for path in (plain / ".git").rglob("*")} == before
    assert not list((plain / "vendor/lib").iterdir())


def test_a_submodule_that_cannot_be_had_is_named(project, check_out, tmp_path):
    plain = clone(project, tmp_path / "clone")
    shutil.rmtree(tmp_path / "leaf")
    with pytest.raises(Problem, match=r"submodule `vendor/lib/deps/leaf`.*not appear to be a git"):
        check_out(plain, "HEAD")


def test_a_submodule_that_a_clone_skips_is_empty(project, check_out):
    project.git("config", "-f", ".gitmodules", "submodule.vendor/lib.update", "none")
    project.commit()
    assert list((check_out(project.root, "HEAD") / "vendor/lib").iterdir()) == []


def test_a_linked_worktree_uses_the_main_ones_submodules(project, check_out, git, tmp_path):
    project.git("worktree", "add", "-q", "--detach", tmp_path / "linked", "old")
    go_offline(tmp_path)
    tree = check_out(tmp_path / "linked", "HEAD")
    assert dependencies(tree) == ["fast", "small"] and git(tree, "describe") == "old"


def test_the_work_tree_has_edits_in_submodules(project, check_out, git):
    clean = revisions.commit_of(project.root, ".", "WORKTREE")
    assert git(check_out(project.root, "WORKTREE"), "status", "--porcelain") == ""
    project.write("vendor/lib/deps/leaf/size", "edited")
    assert revisions.commit_of(project.root, ".", "WORKTREE") != clean
    project.write("staged", "1"), project.write("untracked", "2")
    project.git("add", "staged")
    tree = check_out(project.root, "WORKTREE")
    assert dependencies(tree) == ["slow", "edited"] and (tree / "untracked").exists()
    assert git(tree, "describe", "--dirty") == project.git("describe", "--dirty")
    assert git(tree, "ls-files") == project.git("ls-files")
    git(tree / "vendor/lib/deps/leaf", "reset", "--hard")
    assert (dependencies(tree)[1], dependencies(project.root)[1]) == ("large", "edited")


def test_the_work_tree_of_a_sparse_checkout_is_whole(repository, check_out):
    repository.write("in/a", "a")
    commit_file(repository, "out/b", "b")
    repository.git("sparse-checkout", "set", "in")
    assert not (repository.root / "out").exists()
    assert (check_out(repository.root, "WORKTREE") / "out/b").read_text() == "b"


@pytest.mark.parametrize("ref", ["HEAD", "WORKTREE"])
def test_a_subfolder_is_built_within_its_repository(repository, check_out, git, ref):
    repository.write("flags.mk", "-O2")
    commit = commit_file(repository, "tool/main.c", "int main;")
    folder = check_out(repository.root, ref, "tool")
    assert (folder / "main.c").exists() and (folder / "../flags.mk").read_text() == "-O2"
    assert git(folder, "rev-parse", "HEAD") == commit
    assert (folder.parents[1] / "tree").resolve() == folder


def test_a_log_outside_a_subfolder_does_not_change_its_work_tree(repository):
    repository.write("flags.mk", "-O2")
    commit_file(repository, "tool/main.c", "int main;")
    before = revisions.commit_of(repository.root, "tool", "WORKTREE")
    repository.write("output.log", "Building")
    assert revisions.commit_of(repository.root, "tool", "WORKTREE") == before
    repository.write("flags.mk", "-O0")
    assert revisions.commit_of(repository.root, "tool", "WORKTREE") != before


def test_a_subfolder_that_a_commit_lacks_is_named(repository, check_out):
    repository.commit()
    commit_file(repository, "tool/main.c", "int main;")
    with pytest.raises(Problem, match="has no folder `tool`"):
        check_out(repository.root, "HEAD~1", "tool")


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_downloads_only_what_is_built(repository, check_out, git, tmp_path, kind):
    first, second, _ = (commit_file(repository, "a/b/text", text) for text in "123")
    repository.git("config", "uploadpack.allowFilter", "true")
    partial = clone(repository, tmp_path / "clone", f"--filter={kind}")
    tree = check_out(partial, second)
    assert (tree / "a/b/text").read_text() == "2" and git(tree, "rev-parse", "HEAD^") == first
    assert "?" in git(partial, "rev-list", "--objects", "--missing=print", first)


def test_a_shallow_clone_is_built_and_named(repository, check_out, git, tmp_path):
    commits = repository.history(1, 2, 3, 4)
    shallow = clone(repository, tmp_path / "clone", "--depth=2")
    assert git(check_out(shallow, "HEAD"), "rev-list", "HEAD").split() == commits[:1:-1]
    assert "shallow clone" in revisions.why_no_commit(shallow, ".", "HEAD~2")
    git(shallow, "fetch", "-q", "--depth=1", "origin", "tag", "v1")
    with pytest.raises(ValueError, match=r"may lack commits.*shallow"):
        revisions.commits_in(shallow, ".", "v1..HEAD")
    git(shallow, "fetch", "-q", "--unshallow")
    assert git(check_out(shallow, "HEAD"), "rev-list", "HEAD").split() == commits[::-1]


def test_an_error_of_git_is_passed_on(repository):
    repository.commit()
    (repository.root / ".git/config").write_text("[broken")
    assert "bad config line" in revisions.why_no_commit(repository.root, ".", "HEAD")
    with pytest.raises(ValueError, match="bad config line"):
        revisions.commits_in(repository.root, ".", "HEAD~1..HEAD")


def test_a_repository_with_sha256_names_is_built(check_out, git, tmp_path):
    git(tmp_path, "init", "-q", "--object-format=sha256", "new")
    git(tmp_path / "new", "commit", "-q", "--allow-empty", "-m", "first")
    assert len(git(check_out(tmp_path / "new", "HEAD"), "rev-parse", "HEAD")) == 64


@pytest.mark.system
def test_lfs_files_have_their_content(repository, check_out, git, tmp_path, monkeypatch):
    if not shutil.which("git-lfs"):
        lacking("git-lfs")
    repository.git("lfs", "install")
    repository.git("lfs", "track", "*.bin")
    first, _ = (commit_file(repository, "data.bin", text) for text in ("old", "new"))
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    pointers = clone(repository, tmp_path / "clone")
    assert (pointers / "data.bin").read_text().startswith("version ")
    for study in (repository.root, pointers):
        trees = [check_out(study, ref) for ref in (first, "WORKTREE")]
        assert [(tree / "data.bin").read_text() for tree in trees] == ["old", "new"]
        assert git(trees[0], "status", "--porcelain") == ""
    shutil.rmtree(repository.root / ".git/lfs")
    with pytest.raises(Problem, match=r"`data\.bin` are kept in Git LFS"):
        check_out(repository.root, first)


def test_builds_share_one_copy_of_the_history(repository, check_out):
    (repository.root / "removed").write_bytes(os.urandom(2**20))
    repository.commit()
    repository.git("rm", "-q", "removed")
    for commit in repository.history(1, 2, 3, 4, 5)[::2]:
        check_out(repository.root, commit)
    files = (path for path in (repository.root / "results").rglob("*") if path.is_file())
    assert 2**20 < sum(path.stat().st_size for path in files) < 1.1 * 2**20


def test_a_checkout_has_no_tie_to_its_origin(project, check_out, git, tmp_path):
    hook = project.write("../hooks/post-checkout", f"#!/bin/sh\ntouch {tmp_path}/hooked\n")
    for name in ("reference-transaction", "post-index-change"):
        shutil.copy(hook, hook.with_name(name))
    project.git("config", "--global", "core.hooksPath", hook.parent)
    tree = check_out(project.root, "HEAD")
    shutil.rmtree(project.root / ".git")
    for folder in (tree, tree / "vendor/lib", tree / "vendor/lib/deps/leaf"):
        assert git(folder, "remote") == ""
        git(folder, "checkout", "-q", "HEAD~1")
        git(folder, "gc", "-q", "--prune=now")
        git(folder, "fsck", "--connectivity-only")
    assert not (tmp_path / "hooked").exists()


def test_the_variables_of_a_hook_redirect_nothing(repository, check_out, git, monkeypatch):
    first, second = repository.history(1, 2)
    index = (repository.root / ".git/index").read_bytes()
    with monkeypatch.context() as hook:
        hook.setenv("GIT_DIR", str(repository.root / ".git"))
        hook.setenv("GIT_WORK_TREE", str(repository.root))
        hook.setenv("GIT_INDEX_FILE", str(repository.root / ".git/index"))
        tree = check_out(repository.root, first)
    assert (repository.root / ".git/index").read_bytes() == index
    assert (git(tree, "rev-parse", "HEAD"), repository.git("rev-parse", "HEAD")) == (first, second)


@pytest.mark.parametrize("ref", ["HEAD", "WORKTREE", None])
def test_git_above_a_tree_does_not_find_the_users_repository(repository, check_out, ref):
    commit_file(repository, "notes", "committed")
    repository.write("notes", "precious")
    tree = check_out(repository.root, ref)
    for folder in (tree, tree.parent, tree.parent.parent):
        subprocess.run(["git", "reset", "--hard"], cwd=folder, capture_output=True)
    assert (repository.root / "notes").read_text() == "precious"


def test_git_add_in_the_study_leaves_builds_out(repository, check_out):
    commit_file(repository, ".gitignore", "")
    check_out(repository.root, "HEAD")
    repository.git("add", "--all")
    assert repository.git("status", "--porcelain") == ""


@pytest.mark.parametrize("ref", ["HEAD", "WORKTREE", None])
def test_files_have_new_times(repository, check_out, ref):
    os.utime(repository.write("main.o", "stale"), (1000, 1000))
    os.utime(repository.write("main.c", "edited"), (2000, 2000))
    repository.git("add", "--all")
    repository.git("commit", "-qm", "old", "--date=2001-01-01")
    tree = check_out(repository.root, ref)
    product, source = ((tree / name).stat().st_mtime_ns for name in ("main.o", "main.c"))
    assert min(product, source) > time.time_ns() - 10**12
    assert ref == "HEAD" or product < source


@pytest.mark.parametrize(
    "description", [["s", 1, None, 0, "../out"], ["s", 1, None, 0, ".git"], ["s", 1, "v1", "many"]]
)
def test_a_damaged_description_in_a_bundle_is_refused(study, check_out, description):
    index = {".@HEAD": "abc", f".@{revisions.description_key('abc')}": json.dumps(description)}
    study.write("revisions/index.json", json.dumps(index))
    with pytest.raises(Problem, match=r"revisions/index\.json"):
        check_out(study.root, "HEAD")


def test_an_export_with_no_description_gets_a_repository(study, check_out, git):
    study.write("revisions/index.json", json.dumps({".@HEAD": "abc"}))
    study.write(f"{revisions.frozen_name('.', 'abc')}/main.c", "int main;")
    assert git(check_out(study.root, "HEAD"), "show", "HEAD:main.c") == "int main;"
