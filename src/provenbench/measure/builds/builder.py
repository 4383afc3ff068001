"""Runs a workload's build once in the target's environment, and caches it under `results`."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results, require_room
from provenbench.measure.builds.folders import BuildFolder
from provenbench.measure.launch import launch
from provenbench.model.axes import Value
from provenbench.model.errors import Problem, raise_if_disk_was_full
from provenbench.model.events import BuildEnded
from provenbench.model.job import BuildJob, OwnBuild
from provenbench.model.measurement import BuildSummary, Failure
from provenbench.model.placeholders import fill, names_in
from provenbench.provenance import key
from provenbench.provenance.credentials import scrubbed
from provenbench.provenance.key import Axes, build_uses, case_uses, source_of
from provenbench.provenance.observed import Observation, PathSorter, modification_times
from provenbench.provenance.probe import Facts
from provenbench.provenance.versions import Versions
from provenbench.study import revisions
from provenbench.study.cases import case_name, with_short_hashes
from provenbench.study.checkouts import CHECKOUT_VERSION
from provenbench.study.commands import Build
from provenbench.study.loading import Study, StudyWorkload
from provenbench.worker import METHOD
from provenbench.worker.supervision.command_cases import program_words

_UNOBSERVED = (
    "it could not run while it was observed, so it may have read more files than were seen"
)


@dataclass(frozen=True)
class Built:
    """The result of a build step."""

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

    @property
    def details(self) -> dict[str, Value]:
        commit, compilers = self.summary["commit"], self.summary["compilers"]
        values = {"commit": commit, "compiler": compilers[0]["version"] if compilers else None}
        return {name: value for name, value in values.items() if value}


def check_revisions(study: Study) -> None:
    """Raise a config error for a build's `ref` that git cannot find."""
    for workload in study.workloads.values():
        if (build := workload.entry.build) and build.ref:
            for source, ref in {source_of(build, case.stated) for case in workload.cases}:
                if not revisions.commit_of(study.root, str(source), str(ref)):
                    place = ("workloads", workload.name, "build", "ref")
                    why = revisions.why_no_commit(study.root, str(source), str(ref))
                    raise study.document.problem(place, why)


class Builder:
    """The builds of one workload on one target. Cases with the same build command share one."""

    def __init__(
        self,
        study: Study,
        target: str,
        workload: StudyWorkload,
        facts: Facts,
        redone: Path | None = None,
    ) -> None:
        """Prepare to build. `redone` forces a rebuild of every build that it does not list.

        The jobs of a forced sweep share the folder `redone`, so that no job removes a build that
        another job has just made and is using.
        """
        self._study, self._target, self._workload, self._facts = study, target, workload, facts
        self._redone = redone
        self._built: dict[str, Built] = {}
        conditions = key.target_conditions(study, target, facts)
        relevant = ("lock", "runtime", "libc", "cpu features", "variable ")
        self._conditions = {name: v for name, v in conditions.items() if name.startswith(relevant)}

    def built(self, axes: Axes) -> Built | None:
        """Return a case's build, running it if needed, or None if the workload has none."""
        if not (build := self._workload.entry.build):
            return None
        words = [fill(word, axes) for word in build.command]
        request = repr((words, source_of(build, axes)))
        if request not in self._built:
            self._built[request] = self._cached_or_new(axes, words)
        return self._built[request]

    def _cached_or_new(self, axes: Axes, words: list[str]) -> Built:
        root, entry = self._study.root, self._workload.entry
        assert entry.build
        declared = self._versions().read(build_uses(entry.build, axes, root))
        files = [path_digest(root / name) for name in entry.files]
        inputs = [str(root), self._conditions, words, declared, files]
        name = digest([METHOD, CHECKOUT_VERSION, *inputs])[:16]
        build_folder = BuildFolder(self._study.results.builds / name)
        if cached := self._load_cached(build_folder):
            return cached
        with build_folder.building_alone():
            if cached := self._load_cached(build_folder):  # another job has built it meanwhile
                return cached
            _announce(self._workload.name, self._target, entry.build, axes)
            try:
                built = self._build(axes, words, declared, build_folder)
                _raise_if_disk_filled(built, build_folder.path)
            except (Problem, OSError):
                build_folder.remove()
                raise
            if not built.failure:
                stored = {name: v for name, v in asdict(built).items() if name != "folder"}
                write_whole(build_folder.stamp, json.dumps(stored))
                if self._redone:
                    write_whole(self._redone / name, "")
        return built

    def _load_cached(self, build_folder: BuildFolder) -> Built | None:
        """Return the cached build, unless its inputs or outputs have changed."""
        if self._redone and not (self._redone / build_folder.path.name).exists():
            return None
        with contextlib.suppress(FileNotFoundError, ValueError):
            cached = Built(
                build_folder.working_folder, **json.loads(build_folder.stamp.read_bytes())
            )
            outputs_are_intact = (
                modification_times(map(Path, cached.written_outside)) == cached.written_outside
            )
            if (
                cached.folder.is_dir()
                and outputs_are_intact
                and self._versions().read(cached.uses) == cached.uses
            ):
                return cached
        return None

    def _versions(self) -> Versions:
        return Versions(self._study.root, self._facts.software)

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
        root, build = self._study.root, self._workload.entry.build
        assert build
        commit = next((v for use, v in declared.items() if use.startswith("commit:")), None)
        summary = BuildSummary(command=command, commit=commit, compilers=[])
        build_folder.renew()
        if source := source_of(build, axes)[0]:
            top = revisions.check_out(root, source, commit, build_folder.tree, build_folder.store)
        else:
            (top := build_folder.tree).mkdir()
        if source and commit:
            description = revisions.described(root, source, commit)
            summary["subject"] = description.subject
            if description.depth:
                summary["depth"] = description.depth
        folder = build_folder.working_folder
        if not build.command:
            return Built(folder, declared, summary, [], touched=[])
        python = "python3" if self._conditions["lock"] else sys.executable
        values = {"python": python, **axes, "study": root, "build": folder, "source": folder}
        words = program_words(build.command, values, str(folder if source else root))
        job = BuildJob(
            words=words, folder=str(folder), timeout_s=build.timeout, observed=not earlier
        )
        job["own_build"] = own_build(root, self._workload, axes, folder, {})
        ended, seen = self._run(job, top)
        if earlier:
            seen = replace(earlier, gaps=[_UNOBSERVED])
        elif ended["interfered"]:
            return self._build(axes, command, declared, build_folder, seen)
        uses = self._versions().read(seen.uses_if(failed=bool(ended["failure"])))
        summary["compilers"] = ended["compilers"]
        gaps = [f"the build: {gap}" for gap in seen.gaps]
        touched = None if gaps else sorted(seen.in_build)
        outside = modification_times(seen.outputs)
        return Built(folder, uses | declared, summary, gaps, ended["failure"], touched, outside)

    def _run(self, job: BuildJob, checkout: Path) -> tuple[BuildEnded, Observation]:
        """Run a build's command in the target's environment, where it may write in `checkout`."""
        study, target, folder = self._study, self._target, Path(job["folder"])
        paths = [study.results.builds, *(study.root / name for name in self._workload.entry.files)]
        with launch(
            "supervision.building", job, study, target, self._facts.machine, paths, [checkout]
        ) as worker:
            started, events = worker.launch, list(worker.events)
            if not (ended := [event for event in events if event["event"] == "built"]):
                raise worker.stopped_early(f"the build of {self._workload.name}")
        sorter = PathSorter(study.root, self._facts, started.scratch, started.readable)
        observed = [event for event in events if event["event"] == "observed"]
        seen = sorter.sort(observed, folder)
        places = {study.root: "{study}", started.scratch: "{scratch}", folder: "{build}"}
        return scrubbed(ended[0], places, study.config.targets[target].env), seen


def _raise_if_disk_filled(built: Built, folder: Path) -> None:
    """Raise MachineFault if the disk filled up, since the commit is then not to blame."""
    if built.failure:
        raise_if_disk_was_full(built.failure["reason"] + built.failure.get("log", ""))
    require_room(folder)  # a build may have ignored a write that failed


def _announce(workload: str, target: str, build: Build, axes: Axes) -> None:
    """Log a build, with the axes that distinguish it from the workload's other builds."""
    named = names_in(" ".join([*build.command, build.source or "", build.ref or ""]))
    label = with_short_hashes(case_name({a: value for a, value in axes.items() if a in named}))
    logging.getLogger(__name__).info(
        "Building %s%s for %s", workload, label and f" ({label})", target
    )


def own_build(
    root: Path,
    workload: StudyWorkload,
    axes: Axes,
    folder: Path,
    written_outside: Mapping[str, int],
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
