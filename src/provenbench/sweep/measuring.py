"""Measures a group of one workload's cases on one target, and stores each record as it is ready."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from provenbench.environments.datasets import folder_of
from provenbench.environments.runtimes.base import Launch, stopped_early
from provenbench.files.disk import write_whole
from provenbench.measure.builds.builder import Built, own_build
from provenbench.measure.commands.group import CommandGroup
from provenbench.measure.launch import launch
from provenbench.model.disturbance import is_disturbed
from provenbench.model.errors import MachineFault
from provenbench.model.events import End, Event
from provenbench.model.job import GroupJob, Job, PythonBuild, PythonCase, PythonJob
from provenbench.model.measurement import BuildSummary, Failure
from provenbench.model.medians import medians_of
from provenbench.model.placeholders import fill, names_in
from provenbench.provenance import key, probe
from provenbench.provenance.gpu import Sensors
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.observed import Observation, PathSorter
from provenbench.provenance.probe import Facts
from provenbench.provenance.scrubbing import scrubbed
from provenbench.provenance.versions import StateFiles
from provenbench.records.planned import PlannedCase
from provenbench.records.record import Process, Record
from provenbench.records.store import Store
from provenbench.study.config import ThisMachine
from provenbench.study.loading import Study, StudyWorkload
from provenbench.study.problems import judged_case
from provenbench.sweep import journal, plan
from provenbench.sweep.observing import ObservedUses
from provenbench.sweep.progress import Progress
from provenbench.sweep.recording import Draft
from provenbench.worker.discovery import selection

SUPERVISOR = "supervision.supervisor"
MOST_FILES_LISTED = 5000


class GroupRun:
    """One run of the supervisor over a group of cases, whose processes it interleaves."""

    _observed: ObservedUses
    _state_files: StateFiles

    def __init__(
        self,
        study: Study,
        facts: Facts,
        group: list[PlannedCase],
        builds: list[Built | None],
        session: str | None = None,
    ) -> None:
        """Groups that are measured in pairs with each other share a `session`."""
        self._study, self._facts, self._group = study, facts, group
        self._target = study.config.targets[group[0].target]
        self._workload = study.workloads[group[0].workload]
        session = session or secrets.token_hex(8)
        self._builds = builds
        self.drafts = {index: Draft(planned, session) for index, planned in enumerate(group)}
        self._resumed_rounds = 0
        self._case = 0  # the one that began last
        self._sensors = Sensors(facts.device)
        self._places = {study.root: "{study}"} | {b.folder: "{build}" for b in builds if b}
        self._command = None
        if self._workload.entry.command:
            cases = [(s.case.stated, built) for s, built in zip(group, builds, strict=True)]
            self._command = CommandGroup(study.root, self._workload, facts, cases)

    def run(self, label: str | None, progress: Progress | None) -> None:
        """Measure the cases and store their records. The caller holds the machine lock."""
        job, axes = self.job(), plan.comparator_axes(self._workload)
        blocks: dict[str, int] = {}
        for case, draft in zip(job["cases"], self.drafts.values(), strict=True):
            journal.resume(self._study, self._facts, draft, label)
            case["medians"] = [medians_of(p.samples) for p in draft.processes if not p.disturbed]
            case["block"] = blocks.setdefault(plan.block_of(draft.planned, axes), len(blocks))
        rounds = (p.round or 0 for draft in self.drafts.values() for p in draft.processes)
        self._resumed_rounds = max(rounds, default=0)
        with self.launched(SUPERVISOR, job) as (_, events):
            for event in events:
                if event["event"] == "end":
                    self._keep(event, label, progress)

    def job(self) -> Job:
        if self._command:
            common = _group_job(self._study, self._facts, self._group[0])
            return self._command.job(common, self._target.env)
        return python_job(self._study, self._facts, self._group, self._builds)

    @contextlib.contextmanager
    def launched(self, module: str, job: Job) -> Iterator[tuple[Launch, Iterator[Event]]]:
        """Start a supervisor, and give its events, each after it was added to its case's draft."""
        study, facts, first = self._study, self._facts, self._group[0]
        self._check_unchanged(first)
        paths = paths_of(study, self._workload) + (self._command.paths if self._command else [])
        self._state_files = StateFiles(study.root)
        with launch(module, job, study, first.target, facts.machine, paths) as (started, events):
            self._places[started.scratch] = "{scratch}"
            sorter = PathSorter(study.root, facts, started.scratch, started.readable)
            folders = [built.folder if built else None for built in self._builds]
            self._observed = ObservedUses(study.root, facts.software, sorter, folders)

            def followed() -> Iterator[Event]:
                yield from map(self._follow, events)
                if self.drafts:
                    raise stopped_early(started, f"measuring {first.workload} on {first.target}")

            yield started, followed()

    def _follow(self, event: Event) -> Event:
        if event["event"] == "begin":
            self._case = event["case"]
            self._sensors.begin()
        draft = self.drafts[self._case]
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
                self._add_observed(self._case, failed=event["outcome"]["status"] != "ok")
            self._add_process(draft, event)
        return event

    def _keep(self, end: End, label: str | None, progress: Progress | None) -> None:
        """Put a process that has ended into its case's journal, or the case into its record."""
        draft, outcome = self.drafts[end["case"]], end["outcome"]
        if progress:
            progress.advance(draft.planned.case.name, end["round"], last=end["last"])
        if end["last"]:
            self.store(end["case"], None if outcome["status"] == "ok" else outcome, label)
        elif end["round"]:
            uses = draft.uses | dict(self._outside_uses(end["case"]))
            journal.append(self._study, draft, uses, label)

    def _add_observed(self, case: int, *, failed: bool) -> None:
        seen, draft = self._observed.of(case), self.drafts[case]
        # A Python workload's own process reports the modules that it missed.
        uses = seen.uses_if(failed=failed, imports=bool(self._command))
        for use, version in self._observed.first_versions(uses - draft.uses.keys()).items():
            draft.used(use, version)

    def _add_process(self, draft: Draft, end: End) -> None:
        if end["outcome"]["status"] != "ok":
            return
        measurement = end["outcome"]["measurement"]
        draft.describe(measurement.pop("about", {}))
        process = Process.model_validate(measurement)
        process.gpu = None if draft.on_cpu else self._sensors.end()
        process.load, process.control_ms = round(os.getloadavg()[0], 2), end["control_ms"]
        process.disturbed = is_disturbed(process.lost, self._workload.protocol["disturbance"])
        if not end["round"]:
            draft.warmup = process
            return
        process.round = self._resumed_rounds + end["round"]
        draft.processes.append(process)

    def _outside_uses(self, case: int) -> list[tuple[str, str | None]]:
        """List the uses that the worker does not report: a build's, and the named files."""
        built = self._builds[case]
        uses = list(built.uses.items()) if built else []
        if self._command:
            uses += self._command.uses(case, self._observed.of(case).outputs)
        return uses

    def store(self, case: int, failure: Failure | None, label: str | None) -> Record:
        self._add_observed(case, failed=bool(failure))
        draft, seen = self.drafts.pop(case), self._observed.of(case)
        for use, version in [
            *self._outside_uses(case),
            *self._observed.last_versions(case).items(),
        ]:
            draft.used(use, version)
        changed = {use.partition(":")[2] for use in draft.changed_uses}
        state = seen.state | (seen.updated & changed)
        draft.forget_files(seen.written | state)
        draft.uses |= self._state_files.accept_changes(state)
        if self._command:
            draft.about = self._command.about(case)
        if built := self._builds[case]:
            draft.about["build"] = _with_files_used(built, seen)
            draft.about["details"] = draft.about.get("details", {}) | built.details
        draft.note_unobserved([*seen.gaps, *(built.gaps if built else [])])
        if seen.gaps and not self._workload.entry.files:
            draft.about["inputs_unknown"] = True
        self._check_unchanged(draft.planned, min(draft.changed_uses, default=None))
        draft.about = scrubbed(draft.about, self._places, self._target.env)
        if failure:
            failure = scrubbed(failure, self._places, self._target.env)
        record = draft.record(self._study, self._facts, failure, label)
        if record.log:
            write_whole(self._study.results.failure_log(record.id), record.log)
        Store(self._study.results).add(record)
        journal.discard(self._study, draft.planned)
        return record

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


def _with_files_used(built: Built, seen: Observation) -> BuildSummary:
    """Add the files that a build and its case touched to the build's summary, if all were seen."""
    files = sorted({*(built.touched or ()), *seen.in_build})
    is_known = built.touched is not None and not seen.gaps
    if is_known and len(files) <= MOST_FILES_LISTED:
        return {**built.summary, "files_used": files}
    return built.summary


def _group_job(study: Study, facts: Facts, planned: PlannedCase) -> GroupJob:
    return {
        "study": str(study.root),
        "protocol": study.workloads[planned.workload].protocol,
        "selector": probe.selector_of(study.config.targets[planned.target], facts.device),
        "device": selection.identity(facts.device),
        "gpu": gpu_to_watch(study, facts, planned),
    }


def gpu_to_watch(study: Study, facts: Facts, planned: PlannedCase) -> str | None:
    """Return the address of the card on which others' work would disturb a case."""
    workload, target = study.workloads[planned.workload], study.config.targets[planned.target]
    entry = workload.entry
    is_guess = entry.command and isinstance(target, ThisMachine) and not entry.confirm_device
    is_watched = workload.protocol["disturbance"] < 1 and not is_guess
    return facts.device["pci"] if facts.device and is_watched else None


def python_job(
    study: Study, facts: Facts, group: list[PlannedCase], builds: Sequence[Built | None]
) -> PythonJob:
    """Make the supervisor's job for cases of a Python workload."""
    workload = study.workloads[group[0].workload]
    source = workload.source
    return {
        **_group_job(study, facts, group[0]),
        "kind": "python",
        "cases": [_python_case(study, *pair) for pair in zip(group, builds, strict=True)],
        "source": source.locator,
        "home": str(Path.home()),
        "datasets": {name: str(folder_of(data)) for name, data in workload.datasets.items()},
        "memory_limit_bytes": facts.machine["allowance"]["memory_limit_bytes"],
        "observed": "file" in source.locator or bool(workload.problems),
        "listing_candidates": False,
    }


def _python_case(study: Study, planned: PlannedCase, built: Built | None) -> PythonCase:
    workload, stated = study.workloads[planned.workload], planned.case.stated
    source, build = workload.source, workload.entry.build
    case: PythonCase = {
        "values": {a: v for a, v in stated.items() if a in source.axes or source.open},
        "build_failure": built.failure if built else None,
        "medians": [],
        "tuned": planned.tuned,
        "library": _library(study, workload, stated, built),
    }
    if workload.problems:
        case["judged"] = judged_case(workload.problems, workload.entry, planned.case, study.root)
        case["values"] = {}
    if build and built and "file" in source.locator:
        place = built.folder, built.written_outside
        case["own_build"] = own_build(study.root, workload, stated, *place)
        case["build"] = PythonBuild(
            folder=str(built.folder),
            python_path=[os.path.normpath(built.folder / name) for name in build.python_path],
            axes=list(names_in(" ".join([*build.command, build.source or "", build.ref or ""]))),
        )
    return case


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
