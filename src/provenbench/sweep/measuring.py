"""Measures a group of one workload's cases on one target, and stores each record as it is ready."""

import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from provenbench.environments.datasets import folder_of
from provenbench.environments.runtimes.base import stopped_early
from provenbench.files.disk import write_whole
from provenbench.model.errors import MachineFault
from provenbench.model.events import End, Event
from provenbench.model.job import GroupJob, Job, PythonJob
from provenbench.model.measurement import Failure
from provenbench.model.medians import medians_of
from provenbench.model.placeholders import fill
from provenbench.programs.builds import Built
from provenbench.programs.group import CommandGroup
from provenbench.programs.launching import launch
from provenbench.provenance import key, whole_node
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.nvml import Sensors
from provenbench.provenance.observed import PathSorter
from provenbench.provenance.probe import Facts
from provenbench.provenance.scrubbing import scrubbed
from provenbench.records.planned import PlannedCase
from provenbench.records.record import Process
from provenbench.records.store import Store
from provenbench.study.loading import Study, StudyWorkload
from provenbench.sweep import journal
from provenbench.sweep.observing import ObservedUses
from provenbench.sweep.progress import Progress
from provenbench.sweep.recording import Draft
from provenbench.worker.discovery import selection

SUPERVISOR = "supervision.supervisor"


class GroupRun:
    """One run of the supervisor over a group of cases, whose processes it interleaves."""

    _observed: ObservedUses

    def __init__(
        self, study: Study, facts: Facts, group: list[PlannedCase], builds: list[Built | None]
    ) -> None:
        self._study, self._facts, self._group = study, facts, group
        self._target = study.config.targets[group[0].target]
        self._workload = study.workloads[group[0].workload]
        session = secrets.token_hex(8)
        self._builds = builds
        self._drafts = {index: Draft(planned, session) for index, planned in enumerate(group)}
        self._case = 0  # the one that began last
        self._sensors = Sensors(facts.device)
        self._places = {study.root: "{study}"} | {b.folder: "{build}" for b in builds if b}
        self._command = None
        if self._workload.entry.command:
            cases = [(s.case.stated, built) for s, built in zip(group, builds, strict=True)]
            self._command = CommandGroup(study.root, self._workload, facts, cases)

    def run(self, label: str | None, progress: Progress | None) -> None:
        """Measure the cases and store their records. The caller holds the machine lock."""
        study, facts, first = self._study, self._facts, self._group[0]
        self._check_unchanged(first)
        paths = paths_of(study, self._workload)
        if self._command:
            job: Job = self._command.job(_group_job(study, facts, first), self._target.env)
            paths += self._command.paths
        else:
            job = python_job(study, facts, self._group, self._builds)
        for case, draft in zip(job["cases"], self._drafts.values(), strict=True):
            journal.resume(study, facts, draft, label)
            case["medians"] = [medians_of(process.samples) for process in draft.processes]
        with launch(SUPERVISOR, job, study, first.target, facts, paths) as (started, events):
            self._places[started.scratch] = "{scratch}"
            sorter = PathSorter(study.root, facts, started.scratch, started.readable)
            self._observed = ObservedUses(study.root, facts.software, sorter)
            for event in events:
                self._follow(event, label, progress)
            if self._drafts:
                raise stopped_early(started, f"measuring {first.workload} on {first.target}")

    def _follow(self, event: Event, label: str | None, progress: Progress | None) -> None:
        if event["event"] == "begin":
            self._case = event["case"]
            self._sensors.begin()
        draft = self._drafts[self._case]
        if event["event"] == "backend":
            draft.backend = event["backend"]
        elif event["event"] == "device":
            draft.named = event
        elif event["event"] == "use":
            draft.used(event["use"], event["version"])
        elif event["event"] == "observed":
            self._observed.add(self._case, event)
        elif event["event"] == "ran" and self._command:
            self._command.answer(self._case, event)
        elif event["event"] == "end":
            if not event["round"]:
                self._add_observed(draft, failed=event["outcome"]["status"] != "ok")
            self._add_process(draft, event, label)
            if progress:
                progress.advance(draft.planned.case.name, event["round"], last=event["last"])
            if event["last"]:
                outcome = event["outcome"]
                self._store(self._case, None if outcome["status"] == "ok" else outcome, label)

    def _add_observed(self, draft: Draft, *, failed: bool) -> None:
        seen = self._observed.of(self._case)
        # A Python workload's own process reports the modules that it missed.
        uses = seen.uses_if(failed=failed, imports=bool(self._command))
        for use, version in self._observed.first_versions(uses - draft.uses.keys()).items():
            draft.used(use, version)

    def _add_process(self, draft: Draft, end: End, label: str | None) -> None:
        if end["outcome"]["status"] != "ok":
            return
        measurement = end["outcome"]["measurement"]
        draft.describe(measurement.pop("about", {}))
        process = Process.model_validate(measurement)
        process.gpu = None if draft.on_cpu else self._sensors.end()
        process.load, process.control_ms = round(os.getloadavg()[0], 2), end["control_ms"]
        if not end["round"]:
            draft.warmup = process
            return
        draft.processes.append(process)
        if not end["last"]:
            uses = draft.uses | dict(self._outside_uses(end["case"]))
            journal.append(self._study, draft, uses, label)

    def _outside_uses(self, case: int) -> list[tuple[str, str | None]]:
        """List the uses that the worker does not report: a build's, and the named files."""
        built = self._builds[case]
        uses = list(built.uses.items()) if built else []
        if self._command:
            uses += self._command.uses(case, self._observed.of(case).outputs)
        return uses

    def _store(self, case: int, failure: Failure | None, label: str | None) -> None:
        draft = self._drafts.pop(case)
        for use, version in [
            *self._outside_uses(case),
            *self._observed.last_versions(case).items(),
        ]:
            draft.used(use, version)
        if self._command:
            draft.about = self._command.about(case)
        if built := self._builds[case]:
            draft.about["build"] = built.summary
            draft.about["details"] = draft.about.get("details", {}) | built.details
        draft.note_unobserved([*self._observed.of(case).gaps, *(built.gaps if built else [])])
        self._check_unchanged(draft.planned, draft.changed_use)
        draft.about = scrubbed(draft.about, self._places, self._target.env)
        if failure:
            failure = scrubbed(failure, self._places, self._target.env)
        record = draft.record(self._study, self._facts, failure, label)
        if record.log:
            write_whole(self._study.results.failure_log(record.id), record.log)
        Store(self._study.results).add(record)
        journal.discard(self._study, draft.planned)

    def _check_unchanged(self, planned: PlannedCase, changed_use: str | None = None) -> None:
        """Raise MachineFault if the case's key no longer describes what ran."""
        now = key.machine_conditions(machine_facts(self._study.root))
        now |= key.workload_conditions(self._study, self._workload)
        changes = key.differences(planned.conditions, planned.conditions | now)
        if changes or changed_use:
            raise MachineFault(
                f"{planned.workload} on {planned.target}: something changed during the sweep "
                f"({'; '.join(changes) or changed_use}), so no result was stored; run it again"
            )


def _group_job(study: Study, facts: Facts, planned: PlannedCase) -> GroupJob:
    return {
        "study": str(study.root),
        "protocol": study.workloads[planned.workload].protocol,
        "selector": whole_node.selector_of(study.config.targets[planned.target], facts.device),
        "device": selection.identity(facts.device),
    }


def python_job(
    study: Study, facts: Facts, group: list[PlannedCase], builds: Sequence[Built | None]
) -> PythonJob:
    """Make the supervisor's job for cases of a Python workload."""
    workload = study.workloads[group[0].workload]
    source = workload.source
    return {
        **_group_job(study, facts, group[0]),
        "kind": "python",
        "cases": [
            {
                "values": {
                    a: v for a, v in planned.case.stated.items() if a in source.axes or source.open
                },
                "build_failure": built.failure if built else None,
                "medians": [],
                "tuned": planned.tuned,
                "library": _library(study, workload, planned.case.stated, built),
            }
            for planned, built in zip(group, builds, strict=True)
        ],
        "source": source.locator,
        "home": str(Path.home()),
        "datasets": {name: str(folder_of(data)) for name, data in workload.datasets.items()},
        "memory_limit_bytes": facts.machine["allowance"]["memory_limit_bytes"],
        "observed": "file" in source.locator,
        "listing_candidates": False,
    }


def _library(
    study: Study, workload: StudyWorkload, axes: Mapping[str, object], built: Built | None
) -> str | None:
    values = {**axes, "study": study.root, "build": built and built.folder}
    typed = workload.entry.library
    return typed and os.path.normpath(study.root / fill(typed, values))


def paths_of(study: Study, workload: StudyWorkload) -> list[Path]:
    """List what a workload's processes must be able to read."""
    paths = [study.root / name for name in [*workload.entry.files, *workload.paths]]
    paths += map(folder_of, workload.datasets.values())
    if source := workload.source.locator.get("file"):
        paths += [(study.root / source).parent, study.root / source]
    if workload.entry.library and not workload.entry.build:
        paths += {Path(str(_library(study, workload, c.stated, None))) for c in workload.cases}
    return paths
