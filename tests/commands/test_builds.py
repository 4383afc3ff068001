"""Builds: what git does in them, when they are redone, and what is not the commit's fault."""

import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import measure
import pytest
from studies import POCL, TOOK, StudyFolder, lacking, passed

from provenbench.environments.runtimes import runtime_of
from provenbench.measure.builds import Builder
from provenbench.model.errors import MachineFault
from provenbench.provenance import key
from provenbench.provenance.probe import probe_target
from provenbench.study.request import Request
from provenbench.study.revisions import REST
from provenbench.sweep.jobs import RuleJob

pytestmark = pytest.mark.system

PATCH = """\
diff --git a/said.txt b/said.txt
--- a/said.txt
+++ b/said.txt
@@ -1 +1 @@
-right, took 1 ms
+right, took 7 ms
"""


def workload(script, commits=None, **build):
    entry = {"command": "cat {build}/said.txt", "metric": TOOK, "check": {"stdout": "right"}}
    entry["build"] = {"command": ["sh", "-ec", script], **build}
    if commits:
        entry["build"]["ref"], entry["axes"] = "{commit}", {"commit": commits}
    return entry


def medians(rows):
    return [row["median"] for row in passed(rows)]


def unpacked_bundle(repository, tmp_path):
    """Measure a study, unpack its bundle, and remove the original."""
    passed(repository.measure())
    repository.command("bundle", "--output", tmp_path / "bundle.zip")
    repository.command("reproduce", tmp_path / "bundle.zip", tmp_path / "again", "--unpack-only")
    shutil.rmtree(repository.root)
    return StudyFolder(tmp_path / "again")


def test_git_apply_patches_every_kind_of_build(repository):
    repository.write("fix.patch", PATCH)
    repository.write("plain/said.txt", "right, took 1 ms\n")
    repository.history(1)
    apply = "git apply {study}/fix.patch"
    workloads = {
        "commit": workload(apply, ["HEAD", "WORKTREE"]),
        "folder": workload(apply, source="plain"),
        "nothing": workload(f"cp {{study}}/said.txt .; {apply}"),
    }
    assert medians(repository.configure(workloads).measure()) == [7] * 4


def test_a_bundle_rebuilds_submodules_and_tags_offline(repository, tmp_path):
    library = type(repository)(tmp_path / "library")
    library.history("private history", 3)
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library")
    repository.history(1, 1, 1)
    script = "git submodule update --init; git describe --tags | grep v1-2-g; cp library/said.txt ."
    again = unpacked_bundle(repository.configure({"w": workload(script, "HEAD")}), tmp_path)
    shutil.rmtree(library.root)
    assert not list(again.root.rglob(".git"))
    assert medians(again.measure()) == [3]


def test_force_redoes_a_shared_build_once(repository, tmp_path):
    repository.history(1)
    entry = workload(f"echo >> {tmp_path}/count", "HEAD")
    repository.configure({"a": entry, "b": entry}).measure()
    assert (tmp_path / "count").read_text() == "\n"
    with contextlib.chdir(repository.root):
        for name in "ab":
            measure.main(RuleJob(repository.load(), Request(force=True), ["cpu", name]))
    assert (tmp_path / "count").read_text() == "\n\n"


def test_a_build_is_redone_when_a_variable_changes(repository, monkeypatch):
    repository.history(1)
    repository.configure({"w": workload('echo "right, took $COST ms" > said.txt', "HEAD")})
    for cost in (2, 3):
        monkeypatch.setenv("COST", str(cost))
        assert medians(repository.measure()) == [cost]


def builder_of(folder):
    study = folder.load()
    return Builder(study, "cpu", study.workloads["w"], probe_target(study, "cpu").facts)


def test_concurrent_builds_do_not_take_each_others_products(repository, tmp_path):
    """The script keeps a cache that goes by file times, as Cargo's target folder does."""
    commits, cached = repository.history(1, 2, 3), tmp_path / "cached"
    script = f"sleep 0.1; [ {cached} -nt said.txt ] || cat said.txt > {cached}; cp {cached} product"
    repository.configure({"w": workload(script, commits)})
    builders = [builder_of(repository) for _ in commits]
    with ThreadPoolExecutor() as pool:
        builds = pool.map(lambda one, commit: one.built({"commit": commit}), builders, commits)
    products = [(built.folder / "product").read_text() for built in builds]
    assert products == [f"right, took {ms} ms\n" for ms in (1, 2, 3)]


def test_a_build_in_docker_has_its_history(repository, docker_engine):
    """The environment has no git, so the script follows the repository's link to its objects."""
    repository.history(1)
    script = "cd .git/objects; read store < info/alternates; set -- $store/pack/*.pack; test -r $1"
    target = POCL | {"runtime": "docker"}
    repository.configure({"w": workload(script, "HEAD")}, {"docker": target})
    runtime_of(repository.load(), "docker").build()
    assert medians(repository.measure()) == [1]


def test_a_full_disk_is_not_blamed_on_the_commit(repository):
    repository.history(1, 2)
    repository.configure({"w": workload("cat said.txt > /dev/full", "HEAD")})
    with pytest.raises(MachineFault, match="the disk is full"):
        repository.measure()
    assert not repository.records() and not list(repository.root.glob("results/builds/*/tree"))
    said = repository.command("bisect", "commit", "v1", "main", status=1).stderr
    assert "the disk is full" in said and "does not build" not in said


def test_a_build_that_cannot_be_observed_starts_again_from_a_fresh_tree(repository, as_root):
    if os.statvfs(repository.root).f_flag & os.ST_NOSUID:
        lacking("a file system that honours setuid")
    repository.history(1)
    program = shutil.copy(shutil.which("id"), repository.root / "results-id")
    os.chown(program, 65534, 65534), os.chmod(program, 0o4755)  # noqa: PTH101
    script = f'mkdir once; [ "$({program} -u)" = 65534 ]'
    built = builder_of(repository.configure({"w": workload(script, "HEAD")})).built(
        {"commit": "HEAD"}
    )
    assert built.failure is None and built.touched is None
    assert "could not run while it was observed" in built.gaps[0]


def test_a_subfolder_is_bundled_with_what_its_build_read_of_the_rest(repository, tmp_path):
    repository.write("tool/Makefile", "")
    repository.write("shared/head", "right, took ")
    repository.write("shared/tail", "4 ms\n")
    repository.write("private/plans", "not for publication")
    (repository.root / "tool/linked").symlink_to("../shared")
    repository.commit()
    script = "git status; cat ../shared/head linked/tail > said.txt"
    repository.configure({"w": workload(script, "HEAD", source="tool")})
    again = unpacked_bundle(repository, tmp_path)
    (rest,) = again.root.glob(f"revisions/*/{REST}")
    assert {path.name for path in rest.rglob("*")} == {"shared", "head", "tail"}
    assert medians(again.measure()) == [4]


def test_a_result_from_another_kind_of_checkout_is_not_current(repository, monkeypatch):
    repository.history(1)
    repository.over("HEAD").measure()
    monkeypatch.setattr(key, "CHECKOUT_VERSION", 1)
    repository.measure()
    assert len({record.key for record in repository.records()}) == 2
