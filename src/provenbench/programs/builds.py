"""A workload's build step: run once in the target's environment, and kept under `results`."""

import contextlib
import json
import logging
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.environments.runtimes.base import stopped_early
from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import write_whole
from provenbench.model.axes import Value
from provenbench.model.events import BuildEnded
from provenbench.model.job import BuildJob
from provenbench.model.measurement import BuildSummary, Failure
from provenbench.model.placeholders import fill, names_in
from provenbench.programs.dependencies import Axes, build_uses, source_of
from provenbench.programs.launching import launch
from provenbench.provenance import key
from provenbench.provenance.observed import PathSorter
from provenbench.provenance.probe import Facts
from provenbench.provenance.scrubbing import scrubbed
from provenbench.provenance.versions import Versions
from provenbench.study import revisions
from provenbench.study.cases import case_name, with_short_hashes
from provenbench.study.commands import Build
from provenbench.study.loading import Study, StudyWorkload
from provenbench.worker import METHOD
from provenbench.worker.supervision.command_cases import program_words


@dataclass(frozen=True)
class Built:
    """The result of a build step."""

    folder: Path
    uses: dict[str, str | None]
    """What it was built from, with the versions at that time."""
    summary: BuildSummary
    gaps: list[str]
    """Why it may have been built from more."""
    failure: Failure | None = None
    touched: list[str] | None = None
    """The source's files that the build touched, relative to `folder`. None if that is unknown."""
    written_outside: list[str] = field(default_factory=list)
    """The files that the build wrote outside its folder, as absolute paths."""

    @property
    def details(self) -> dict[str, Value]:
        commit, compilers = self.summary["commit"], self.summary["compilers"]
        found = {"commit": commit, "compiler": compilers[0]["version"] if compilers else None}
        return {name: value for name, value in found.items() if value}


def check_revisions(study: Study) -> None:
    """Raise a config error for a build's `ref` that git cannot find."""
    for workload in study.workloads.values():
        if (build := workload.entry.build) and build.ref:
            for source, ref in {source_of(build, case.stated) for case in workload.cases}:
                if not revisions.commit_of(study.root, str(source), str(ref)):
                    place = ("workloads", workload.name, "build", "ref")
                    raise study.document.problem(place, f"git finds no `{ref}` in `{source}`")


class Builder:
    """The builds of one workload on one target. Cases with the same build command share one."""

    def __init__(self, study: Study, target: str, workload: StudyWorkload, facts: Facts) -> None:
        self._study, self._target, self._workload, self._facts = study, target, workload, facts
        self._built: dict[str, Built] = {}
        conditions = key.target_conditions(study, target, facts)
        kept = ("lock", "runtime", "libc", "cpu features", "variable ")
        self._conditions = {name: v for name, v in conditions.items() if name.startswith(kept)}

    def built(self, axes: Axes) -> Built | None:
        if not (build := self._workload.entry.build):
            return None
        words = [fill(word, axes) for word in build.command]
        asked = repr((words, source_of(build, axes)))
        if asked not in self._built:
            self._built[asked] = self._cached(axes, words)
        return self._built[asked]

    def _cached(self, axes: Axes, words: list[str]) -> Built:
        root, entry = self._study.root, self._workload.entry
        assert entry.build
        declared = self._versions().of(build_uses(entry.build, axes, root))
        files = [path_digest(root / name) for name in entry.files]
        name = digest([METHOD, str(root), self._conditions, words, declared, files])[:16]
        home = self._study.results.builds / name
        stamp, folder = home / "built.json", home / "tree"
        with contextlib.suppress(FileNotFoundError, ValueError):
            kept = Built(folder, **json.loads(stamp.read_bytes()))
            if folder.is_dir() and self._versions().of(kept.uses) == kept.uses:
                return kept
        shutil.rmtree(home, ignore_errors=True)
        folder.mkdir(parents=True)
        built = self._run(axes, words, declared, folder)
        if not built.failure:
            stored: dict[str, object]
            stored = {"uses": built.uses, "summary": built.summary, "gaps": built.gaps}
            stored |= {"touched": built.touched, "written_outside": built.written_outside}
            write_whole(stamp, json.dumps(stored))
        return built

    def _versions(self) -> Versions:
        return Versions(self._study.root, self._facts.software)

    def _run(
        self, axes: Axes, typed: list[str], declared: dict[str, str | None], folder: Path
    ) -> Built:
        study, name, build = self._study, self._workload.name, self._workload.entry.build
        assert build
        _announce(name, self._target, build, axes)
        commit = next((v for use, v in declared.items() if use.startswith("commit:")), None)
        summary = BuildSummary(command=typed, commit=commit, compilers=[])
        if source := source_of(build, axes)[0]:
            revisions.copy_source(study.root, source, commit, folder)
        if source and commit:
            summary["subject"], depth = revisions.described(study.root, source, commit)
            if depth:
                summary["depth"] = depth
        if not build.command:
            return Built(folder, declared, summary, [], touched=[])
        python = "python3" if self._conditions["lock"] else sys.executable
        values = {"python": python, **axes, "study": study.root, "build": folder, "source": folder}
        words = program_words(build.command, values, str(folder if source else study.root))
        job = BuildJob(words=words, folder=str(folder), timeout_s=build.timeout, observed=True)
        paths = [study.root / name for name in self._workload.entry.files]
        with launch(
            "supervision.building", job, study, self._target, self._facts.machine, paths, [folder]
        ) as (started, stream):
            events = list(stream)
            if not (ended := [event for event in events if event["event"] == "built"]):
                raise stopped_early(started, f"the build of {name}")
        sorter = PathSorter(study.root, self._facts, started.scratch, started.readable)
        seen = sorter.sort([event for event in events if event["event"] == "observed"], folder)
        places = {study.root: "{study}", started.scratch: "{scratch}", folder: "{build}"}
        event: BuildEnded = scrubbed(ended[0], places, study.config.targets[self._target].env)
        uses = self._versions().of(seen.uses_if(failed=bool(event["failure"])))
        summary["compilers"] = event["compilers"]
        gaps = [f"the build: {gap}" for gap in seen.gaps]
        touched = None if gaps else sorted(seen.in_build)
        outside = sorted(str(path) for path in seen.outputs if path.is_file())
        return Built(folder, uses | declared, summary, gaps, event["failure"], touched, outside)


def _announce(workload: str, target: str, build: Build, axes: Axes) -> None:
    """Log a build, with the axes that tell it from the workload's other builds."""
    named = names_in(" ".join([*build.command, build.source or "", build.ref or ""]))
    own = with_short_hashes(case_name({a: value for a, value in axes.items() if a in named}))
    logging.getLogger(__name__).info("Building %s%s for %s", workload, own and f" ({own})", target)
