"""Measures a group of one workload's cases on one target, and stores each record as it is ready."""

import contextlib
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.environments.datasets import folder_of
from provenbench.environments.runtimes import runtime_of
from provenbench.environments.runtimes.base import stopped_early
from provenbench.files.disk import write_whole
from provenbench.model.errors import MachineFault
from provenbench.model.medians import medians_of
from provenbench.model.placeholders import fill
from provenbench.programs.builds import Built
from provenbench.programs.group import CommandGroup
from provenbench.programs.launching import launch
from provenbench.provenance import key
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.nvml import Sensors
from provenbench.provenance.probe import Facts
from provenbench.provenance.scrubbing import scrubbed
from provenbench.records.planned import PlannedCase
from provenbench.records.record import Process
from provenbench.records.store import Store
from provenbench.study.loading import Study, StudyWorkload
from provenbench.sweep import journal
from provenbench.sweep.progress import Progress
from provenbench.sweep.recording import Draft
from provenbench.worker.discovery import selection


class Measurement:
    def __init__(
        self, study: Study, facts: Facts, group: list[PlannedCase], builds: list[Built | None]
    ) -> None:
        self._study, self._facts, self._group = study, facts, group
        self._target = study.config.targets[group[0].target]
        self._workload = study.workloads[group[0].workload]
        session = secrets.token_hex(8)
        self._builds = builds
        self._drafts = {index: Draft(planned, session) for index, planned in enumerate(group)}
        self._sensors = Sensors(facts.device)
        self._places = {study.root: "{study}"} | {b.folder: "{build}" for b in builds if b}
        self._command = None
        if self._workload.entry.command:
            cases = [(s.case.stated, built) for s, built in zip(group, builds, strict=True)]
            self._command = CommandGroup(study.root, self._workload, facts, cases)

    def run(self, label: str | None, progress: Progress) -> None:
        """The caller holds the machine alone."""
        first, root = self._group[0], self._study.root
        self._check_unchanged(first)
        for draft in self._drafts.values():
            journal.resume(self._study, self._facts, draft, label)
        job = job_of(self._study, self._facts, self._group, self._builds)
        job["journalled"] = [
            [medians_of(process.samples) for process in draft.processes]
            for draft in self._drafts.values()
        ]
        paths = paths_of(self._study, self._workload)
        if self._command:
            job, paths = job | self._command.job, paths + self._command.paths
        with launch(
            "supervision.supervisor", job, root, self._target, self._facts, paths
        ) as started:
            self._places[started.scratch] = "{scratch}"
            events = runtime_of(self._study, first.target).events(started)
            with contextlib.closing(events):
                for event in events:
                    self._follow(event, label, progress)
            if self._drafts:
                raise stopped_early(started, f"measuring {first.workload} on {first.target}")

    def _follow(self, event: dict[str, Any], label: str | None, progress: Progress) -> None:
        draft = self._drafts[event["case"]]
        if event["event"] == "begin":
            self._sensors.begin()
        elif event["event"] == "backend":
            draft.backend = event["backend"]
        elif event["event"] == "device":
            draft.worker = event["device"], event["driver"]
        elif event["event"] == "use":
            draft.used(event["use"], event["version"])
        elif event["event"] == "ran" and self._command:
            self._command.answer(event)
        elif event["status"] == "fault":
            raise MachineFault(f"{draft.planned.target}: {event['reason']}")
        else:
            gpu = self._sensors.end() if not draft.on_cpu else None
            if process := event.pop("process", None):
                self._add_process(event, process, gpu, label)
            progress.advance(draft.planned.case.name, event["round"], last=event["last"])
            if event["last"]:
                self._store(event["case"], event, label)

    def _add_process(
        self, event: dict[str, Any], facts: dict[str, Any], gpu: Any, label: str | None
    ) -> None:
        draft, load = self._drafts[event["case"]], round(os.getloadavg()[0], 2)
        draft.describe(facts.pop("about", {}))
        process = Process(**facts, load=load, gpu=gpu, control_ms=event["control_ms"])
        if not event["round"]:
            draft.warmup = process
            return
        draft.processes.append(process)
        if not event["last"]:
            uses = draft.uses | dict(self._outside_uses(event["case"]))
            journal.append(self._study, draft, uses, label)

    def _outside_uses(self, case: int) -> list[tuple[str, str | None]]:
        """Those that no worker reports."""
        built = self._builds[case]
        return (
            self._command.uses(case) if self._command else [*(built.uses.items() if built else ())]
        )

    def _store(self, case: int, last: dict[str, Any], label: str | None) -> None:
        draft = self._drafts.pop(case)
        for use, version in self._outside_uses(case):
            draft.used(use, version)
        if self._command:
            draft.about = self._command.about(case)
        elif built := self._builds[case]:
            draft.about["build"] = built.account
            draft.about["details"] = draft.about.get("details", {}) | built.details
        self._check_unchanged(draft.planned, draft.disturbed_by)
        last, draft.about = scrubbed([last, draft.about], self._places, self._target.env)
        record = draft.record(self._study, self._facts, last, label)
        if record.log:
            write_whole(self._study.results.failure_log(record.id), record.log)
        Store(self._study.results).add(record)
        journal.discard(self._study, draft.planned)

    def _check_unchanged(self, planned: PlannedCase, disturbed_by: str | None = None) -> None:
        """A record must not be stored under a key that no longer describes what ran."""
        now = key.machine_conditions(machine_facts(self._study.root))
        now |= key.workload_conditions(self._study, self._workload)
        changes = key.differences(planned.conditions, planned.conditions | now)
        if changes or disturbed_by:
            raise MachineFault(
                f"{planned.workload} on {planned.target}: something changed during the sweep "
                f"({'; '.join(changes) or disturbed_by}), so no result was stored; run it again"
            )


def job_of(
    study: Study, facts: Facts, group: list[PlannedCase], builds: Sequence[Built | None]
) -> dict[str, Any]:
    """What the supervisor is told."""
    workload = study.workloads[group[0].workload]
    source, pairs = workload.source, list(zip(group, builds, strict=True))
    return {
        "study": str(study.root),
        "home": str(Path.home()),
        "source": source.locator,
        "cases": [
            {axis: v for axis, v in s.case.stated.items() if axis in source.axes or source.open}
            for s in group
        ],
        "tuned": [planned.tuned for planned in group],
        "libraries": [_library(study, workload, s.case.stated, built) for s, built in pairs],
        "failures": [built and built.failure for built in builds],
        "datasets": {name: str(folder_of(data)) for name, data in workload.datasets.items()},
        "journalled": [[] for _ in group],
        "listing_candidates": False,
        "protocol": workload.protocol,
        "selector": study.config.targets[group[0].target].selector,
        "device": selection.identity(facts.device),
        "memory_limit_bytes": facts.machine["allowance"]["memory_limit_bytes"],
    }


def _library(
    study: Study, workload: StudyWorkload, axes: Mapping[str, object], built: Built | None
) -> str | None:
    values = {**axes, "study": study.root, "build": built and built.folder}
    typed = workload.entry.library
    return typed and os.path.normpath(study.root / fill(typed, values))


def paths_of(study: Study, workload: StudyWorkload) -> list[Path]:
    paths = [study.root / name for name in [*workload.entry.files, *workload.paths]]
    paths += map(folder_of, workload.datasets.values())
    if source := workload.source.locator.get("file"):
        paths += [(study.root / source).parent, study.root / source]
    if workload.entry.library and not workload.entry.build:
        paths += {Path(str(_library(study, workload, c.stated, None))) for c in workload.cases}
    return paths
