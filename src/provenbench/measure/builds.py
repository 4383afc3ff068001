"""Runs a workload's build once in the target's environment, and caches it.

The folders under `results/builds` are laid out so that git cannot find the user's repository.
"""

import contextlib
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import locked, locked_across_machines, write_whole
from provenbench.files.layout import Results, require_room
from provenbench.files.ownership import require_replaceable
from provenbench.measure.launch import launch
from provenbench.model.axes import Value
from provenbench.model.errors import Problem, raise_if_disk_was_full
from provenbench.model.events import BuildEnded
from provenbench.model.job import BuildJob, OwnBuild
from provenbench.model.measurement import BuildSummary, Failure
from provenbench.model.placeholders import fill, names_in
from provenbench.provenance import key, unpinned
from provenbench.provenance.credentials import scrubbed
from provenbench.provenance.key import Axes, build_uses, case_uses, source_of
from provenbench.provenance.observed import Observation, PathSorter, modification_times
from provenbench.provenance.probe import Facts, wants_gpu
from provenbench.provenance.versions import Versions
from provenbench.study import revisions
from provenbench.study.cases import case_name, with_short_hashes
from provenbench.study.checkouts import CHECKOUT_VERSION, PRIVATE_CONFIG, ObjectStore
from provenbench.study.commands import Build
from provenbench.study.loading import Study, StudyWorkload
from provenbench.worker import METHOD
from provenbench.worker.supervision.command_cases import program_words

_UNOBSERVED = (
    "it could not run while it was observed, so it may have read more files than were seen"
)

# Git stops with an error at a `.git` file that names no repository.
_BARRIER = "This file keeps git in a build from finding the repository around the study.\n"
# Without this, `git add --all` in the study would add each build as a submodule.
_IGNORED = f"/.*\n/conftest.py\n/{'[0-9a-f]' * 16}/\n"
_PYTEST_BARRIER = '''\
"""Keeps pytest in the checkout from collecting the copies of its tests that the builds hold."""

from pathlib import Path


def pytest_ignore_collect():
    return None if Path(__file__).parent.resolve() in Path.cwd().parents else True
'''


@dataclass(frozen=True)
class Built:
    folder: Path
    uses: dict[str, str | None]
    """The files and programs that the build used, with their versions at that time."""
    summary: BuildSummary
    gaps: list[str]
    """The reasons why `uses` may be incomplete."""
    failure: Failure | None = None
    touched: list[str] | None = None
    """The source's files that the build touched, relative to `folder`. None if that is unknown."""
    written_outside: dict[str, int] = field(default_factory=dict)
    """The files that the build wrote outside its folder, each with its modification time."""
    test_failure: Failure | None = None

    @property
    def details(self) -> dict[str, Value]:
        return {"commit": commit} if (commit := self.summary["commit"]) else {}


@dataclass(frozen=True)
class BuildFolder:
    """The folder of one build: `results/builds/NAME`."""

    path: Path

    @property
    def tree(self) -> Path:
        return self.path / "tree"

    @property
    def stamp(self) -> Path:
        """The file that describes a successful build. It is written last."""
        return self.path / "built.json"

    @property
    def working_folder(self) -> Path:
        """The folder that `{build}` stands for: `tree`, or the subfolder that `tree` links to."""
        return self.path / self.tree.readlink() if self.tree.is_symlink() else self.tree

    @contextlib.contextmanager
    def building_alone(self) -> Iterator[None]:
        """Make the study's other builds wait, on every machine.

        Builds may share a cache that relies on file times, such as CARGO_TARGET_DIR. A checkout
        that is older than another build's products would wrongly count as already compiled.
        """
        builds, waiting = self.path.parent, "Waiting for another build of this study"
        with locked(builds, waiting=waiting), locked_across_machines(builds / ".lock", waiting):
            for name, text in ((".gitignore", _IGNORED), (".git", _BARRIER)):
                if not (builds / name).exists():
                    write_whole(builds / name, text)
            yield

    def renew(self) -> None:
        """Empty the folder, and make it an empty repository at which git's upward search ends.

        The work tree is `tree` itself, since in a work tree's subfolder `git apply` silently skips
        files.
        """
        self.remove()
        git_dir = self.path / ".git"
        (git_dir / "objects").mkdir(parents=True)
        (git_dir / "refs").mkdir()
        (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
        settings = "[core]\n\trepositoryformatversion = 0\n\tworktree = ../tree\n"
        (git_dir / "config").write_text(settings + PRIVATE_CONFIG)

    def remove(self) -> None:
        if self.stamp.exists():  # files added beside the tree after the build belong to the user
            built_ns = self.stamp.stat().st_mtime_ns
            extras = (p for p in self.path.iterdir() if p.name not in ("tree", "checkout", ".git"))
            for path in extras:
                if path.lstat().st_mtime_ns > built_ns:
                    require_replaceable(path)
        self.stamp.unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)
        if self.path.exists():  # some tools, such as Go, leave read-only folders
            for parent, folders, _ in os.walk(self.path):
                for folder in (Path(parent, name) for name in folders):
                    if not folder.is_symlink():
                        folder.chmod(0o700)
            shutil.rmtree(self.path)


def check_revisions(study: Study) -> None:
    """Raise a config error for a build's `ref` that git cannot find."""
    for workload in study.workloads.values():
        if (build := workload.entry.build) and build.ref:
            for source, ref in {source_of(build, case.stated) for case in workload.cases}:
                if not revisions.commit_of(study.root, str(source), str(ref)):
                    place = ("workloads", workload.name, "build", "ref")
                    why = revisions.why_no_commit(study.root, str(source), str(ref))
                    raise study.document.problem(place, why)


@dataclass(eq=False)
class Builder:
    """The builds of one workload on one target. Cases with the same build command share one."""

    study: Study
    target: str
    workload: StudyWorkload
    facts: Facts
    redone: Path | None = None
    """A folder that lists the builds of a forced sweep. Any other build is made again. The sweep's
    jobs share it, so that none removes a build that another has just made and is using."""

    def __post_init__(self) -> None:
        self._built: dict[str, Built] = {}
        conditions = key.target_conditions(self.study, self.target, self.facts)
        relevant: tuple[str, ...] = ("lock", "runtime", "libc", "cpu features", "variable ")
        if wants_gpu(self.study.config.targets[self.target]):  # as for nvcc's `-arch=native`
            relevant += ("device",)
        self._conditions = {name: v for name, v in conditions.items() if name.startswith(relevant)}

    def built(self, axes: Axes) -> Built | None:
        """Return a case's build, running it if needed, or None if the workload has none."""
        if not (build := self.workload.entry.build):
            return None
        words = [fill(word, axes) for word in build.command]
        request = repr((words, [fill(word, axes) for word in build.test], source_of(build, axes)))
        if request not in self._built:
            self._built[request] = self._cached_or_new(axes, words)
        return self._built[request]

    def _cached_or_new(self, axes: Axes, words: list[str]) -> Built:
        root, entry = self.study.root, self.workload.entry
        assert entry.build
        declared = self._versions().read(build_uses(entry.build, axes, root))
        files = [path_digest(root / name) for name in entry.files]
        inputs = [str(root), self._conditions, words, declared, files]
        if test := [fill(word, axes) for word in entry.build.test]:
            inputs += [test, self._test_python_path(Path())]
        name = digest([METHOD, CHECKOUT_VERSION, *inputs])[:16]
        build_folder = BuildFolder(self.study.results.builds / name)
        if cached := self._load_cached(build_folder):
            return cached
        with build_folder.building_alone():
            if cached := self._load_cached(build_folder):  # another job has built it meanwhile
                return cached
            barrier = build_folder.path.with_name("conftest.py")
            if entry.imports_build and not barrier.exists():
                write_whole(barrier, _PYTEST_BARRIER)
            _announce(self.workload.name, self.target, entry.build, axes)
            try:
                built = self._build(axes, words, declared, build_folder)
                if failure := built.failure or built.test_failure:
                    # If the disk filled up, the commit is not to blame.
                    raise_if_disk_was_full(failure["reason"] + failure.get("log", ""))
                require_room(build_folder.path)  # a build may have ignored a write that failed
            except (Problem, OSError):
                build_folder.remove()
                raise
            if not failure:
                stored = {name: v for name, v in asdict(built).items() if name != "folder"}
                write_whole(build_folder.stamp, json.dumps(stored))
                if self.redone:
                    write_whole(self.redone / name, "")
        return built

    def _load_cached(self, build_folder: BuildFolder) -> Built | None:
        """Return the cached build, unless its inputs or outputs have changed."""
        if self.redone and not (self.redone / build_folder.path.name).exists():
            return None
        with contextlib.suppress(FileNotFoundError, ValueError):
            stored = json.loads(build_folder.stamp.read_bytes())
            cached = Built(build_folder.working_folder, **stored)
            outside = modification_times(map(Path, cached.written_outside))
            is_intact = cached.folder.is_dir() and outside == cached.written_outside
            if is_intact and self._versions().read(cached.uses) == cached.uses:
                return cached
        return None

    def _test_python_path(self, folder: Path) -> list[str]:
        entry = self.workload.entry
        names = entry.build.python_path if entry.build and entry.imports_build else []
        return [os.path.normpath(folder / name) for name in names]

    def _versions(self) -> Versions:
        return Versions(self.study.root, self.facts.software)

    def _build(
        self,
        axes: Axes,
        command: list[str],
        declared: dict[str, str | None],
        build_folder: BuildFolder,
        earlier: Observation | None = None,
    ) -> Built:
        """Check the source out afresh, and run the build's command in the checkout.

        If observing disturbed the first attempt, `earlier` holds what that attempt was seen to use,
        and the command now runs unobserved.
        """
        root, build = self.study.root, self.workload.entry.build
        assert build
        commit = next((v for use, v in declared.items() if use.startswith("commit:")), None)
        summary = BuildSummary(command=command, commit=commit, compilers=[])
        build_folder.renew()
        if source := source_of(build, axes)[0]:
            store = ObjectStore(build_folder.path.parent / ".objects")
            top = revisions.check_out(root, source, commit, build_folder.tree, store)
        else:
            (top := build_folder.tree).mkdir()
        if source and commit:
            description = revisions.described(root, source, commit)
            summary["subject"] = description.subject
            if description.depth:
                summary["depth"] = description.depth
        folder = build_folder.working_folder
        if not (build.command or build.test):
            return Built(folder, declared, summary, [], touched=[])
        python = "python3" if self._conditions["lock"] else sys.executable
        values = {"python": python, **axes, "study": root, "build": folder, "source": folder}
        home = str(folder if source else root)
        job = BuildJob(
            words=build.command and program_words(build.command, values, home),
            test=build.test and program_words(build.test, values, home),
            test_python_path=self._test_python_path(folder),
            folder=str(folder),
            timeout_s=build.timeout,
            observed=not earlier,
        )
        job["own_build"] = own_build(root, self.workload, axes, folder, {})
        ended, seen = self._run(job, top)
        if earlier:
            seen = replace(earlier, gaps=[_UNOBSERVED])
        elif ended["interfered"]:
            return self._build(axes, command, declared, build_folder, seen)
        failure, test_failure = ended["failure"], ended["test_failure"]
        uses = self._versions().read(seen.uses_if(failed=bool(failure or test_failure)))
        summary["compilers"], summary["made_by"] = ended["compilers"], ended["made_by"]
        gaps = [f"in its build, {gap}" for gap in seen.gaps]
        touched = None if gaps else sorted(seen.in_build)
        outside = modification_times(seen.outputs)
        return Built(
            folder, uses | declared, summary, gaps, failure, touched, outside, test_failure
        )

    def _run(self, job: BuildJob, checkout: Path) -> tuple[BuildEnded, Observation]:
        """Run a build's command in the target's environment, where it may write in `checkout`."""
        study, target, folder = self.study, self.target, Path(job["folder"])
        paths = [study.results.builds, *(study.root / name for name in self.workload.entry.files)]
        module = "supervision.building"
        with launch(module, job, study, target, self.facts.machine, paths, [checkout]) as worker:
            started, events = worker.launch, list(worker.events)
            if not (ended := [event for event in events if event["event"] == "built"]):
                raise worker.stopped_early(f"the build of {self.workload.name}")
        sorter = PathSorter(study.root, self.facts, started.scratch, started.readable)
        observed = [event for event in events if event["event"] == "observed"]
        seen = sorter.sort(observed, folder)
        accesses = [access for event in observed for access in event["accesses"]]
        if refusal := unpinned.refusal(study, target, started, accesses, is_build=True):
            ended[0] |= {"failure": refusal, "interfered": False, "made_by": {}, "compilers": []}
        places = {study.root: "{study}", started.scratch: "{scratch}", folder: "{build}"}
        return scrubbed(ended[0], places, study.config.targets[target].env), seen


def _announce(workload: str, target: str, build: Build, axes: Axes) -> None:
    """Log a build, with the axes that distinguish it from the workload's other builds."""
    named = names_in(" ".join(build.texts))
    label = with_short_hashes(case_name({a: value for a, value in axes.items() if a in named}))
    what = f"{workload} ({label})" if label else workload
    logging.getLogger(__name__).info("Building %s for %s", what, target)


def own_build(
    root: Path, workload: StudyWorkload, axes: Axes, folder: Path, written_outside: dict[str, int]
) -> OwnBuild:
    """Tell a worker which files must come from the build in `folder`, not from the checkout.

    `named` and `listed` are the checkout's files that the config deliberately reads.
    """
    entry = workload.entry
    assert entry.build
    source, ref = source_of(entry.build, axes)
    named = [use[5:] for use in case_uses(entry, axes, root) if use.startswith("file:")]
    if entry.uses and "file" in workload.source.locator:
        named.append(workload.source.locator["file"])
    tree = Results(root / "results").checkout_holding(folder)
    up = "../" * len(folder.relative_to(tree).parts)
    return {
        "folder": str(folder),
        "tree": str(tree),
        "checkout": str((root / source / up).resolve()) if source and ref else None,
        "named": [str(root / os.path.expanduser(name)) for name in named],  # noqa: PTH111
        "listed": [str(root / name) for name in (*entry.files, *workload.paths)],
        "written_outside": dict(written_outside),
    }
