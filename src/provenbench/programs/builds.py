"""A workload's build step: run once in the target's environment, and kept under `results`."""

import contextlib
import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from provenbench.environments.runtimes.base import stopped_early
from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import write_whole
from provenbench.model.axes import Value
from provenbench.model.events import BuildEnded
from provenbench.model.job import BuildJob
from provenbench.model.measurement import BuildSummary, Failure
from provenbench.model.placeholders import fill
from provenbench.programs.dependencies import Axes, build_uses, source_of
from provenbench.programs.launching import launch
from provenbench.provenance import key, revisions
from provenbench.provenance.probe import Facts
from provenbench.provenance.scrubbing import scrubbed
from provenbench.provenance.versions import version_now
from provenbench.study.loading import Study, StudyWorkload
from provenbench.worker.supervision.command_cases import program_words
from provenbench.worker.supervision.compilers import is_compiler


@dataclass(frozen=True)
class Built:
    """The result of a build step."""

    folder: Path
    uses: dict[str, str | None]
    """What it was built from, with the versions at that time."""
    summary: BuildSummary
    failure: Failure | None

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
        root, entry, software = self._study.root, self._workload.entry, self._facts.software
        assert entry.build
        names = build_uses(entry.build, axes, root, self._facts)
        uses = {use: version_now(use, root, software) for use in names}
        tools = {
            use: version
            for use, version in software.items()
            if use == f"program:{words[0]}" or (use.startswith("program:") and is_compiler(use[8:]))
        }
        files = [path_digest(root / name) for name in entry.files]
        name = digest([str(root), self._conditions, words, uses, tools, files])[:16]
        home = self._study.results.builds / name
        stamp, folder = home / "built.json", home / "tree"
        summary: BuildSummary | None = None
        failure = None
        with contextlib.suppress(FileNotFoundError, ValueError):
            summary = json.loads(stamp.read_bytes())
        if not summary or not folder.is_dir():
            shutil.rmtree(home, ignore_errors=True)
            folder.mkdir(parents=True)
            commit = next((v for use, v in uses.items() if use.startswith("commit:")), None)
            event = self._run(axes, commit, folder)
            summary = {"command": words, "commit": commit, "compilers": event["compilers"]}
            if not (failure := event["failure"]):
                write_whole(stamp, json.dumps(summary))
        called = {f"program:{compiler['name']}" for compiler in summary["compilers"]}
        return Built(folder, uses | {n: tools[n] for n in called & tools.keys()}, summary, failure)

    def _run(self, axes: Axes, commit: str | None, folder: Path) -> BuildEnded:
        study, entry = self._study, self._workload.entry
        assert entry.build
        logging.getLogger(__name__).info("Building %s for %s", self._workload.name, self._target)
        if source := source_of(entry.build, axes)[0]:
            revisions.copy_source(study.root, source, commit, folder)
        values = {**axes, "study": study.root, "build": folder, "source": folder}
        words = program_words(entry.build.command, values, str(folder if source else study.root))
        job = BuildJob(words=words, folder=str(folder), timeout_s=entry.build.timeout)
        target, paths = study.config.targets[self._target], [study.root / n for n in entry.files]
        with launch(
            "supervision.building", job, study, self._target, self._facts, paths, [folder]
        ) as (started, events):
            ended = [event for event in events if event["event"] == "built"]
            if not ended:
                raise stopped_early(started, f"the build of {self._workload.name}")
        places = {study.root: "{study}", started.scratch: "{scratch}", folder: "{build}"}
        event: BuildEnded = scrubbed(ended[0], places, target.env)
        return event
