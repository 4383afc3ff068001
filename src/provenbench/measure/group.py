"""Gives one supervisor its job and its orders, for some cases of one workload on one target."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from provenbench.environments.datasets import folder_of
from provenbench.environments.gpus import nvidia
from provenbench.environments.lockfile import environments_of
from provenbench.measure.builds import Built, own_build
from provenbench.measure.commands.group import CommandGroup
from provenbench.measure.draft import Draft
from provenbench.measure.launch import launch
from provenbench.measure.suites.harness import Output
from provenbench.measure.uses import GroupUses
from provenbench.model.errors import MachineFault
from provenbench.model.events import Ended, Event, Paused
from provenbench.model.job import GroupJob, Job, PythonBuild, PythonCase, PythonJob, Start
from provenbench.model.measurement import Description, Failure, Outcome
from provenbench.model.parallelism import THREAD_VARIABLES
from provenbench.model.placeholders import fill, names_in
from provenbench.model.suites import REPORT, Invocation
from provenbench.provenance import key, unpinned
from provenbench.provenance.credentials import scrubbed
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.probe import selector_of, wants_gpu
from provenbench.study.loading import Study, StudyWorkload
from provenbench.study.problems import judged_case
from provenbench.worker.discovery import selection

Errand = Literal["list candidates", "time candidates", "hash output"]
"""A step of `tune` or of `time --same-output`, whose records are not stored."""
_Scrubbed = TypeVar("_Scrubbed", Description, Failure)


class SuiteRun(NamedTuple):
    """One process of a suite. It has an output and a time only if it passed."""

    outcome: Outcome
    output: Output
    wall_s: float


class Group:
    """Cases that share a supervisor. The supervisor runs until `stack` is closed."""

    def __init__(
        self, cases: Sequence[Draft], stack: contextlib.ExitStack, errand: Errand | None
    ) -> None:
        first = cases[0]
        _require_unchanged(first)
        self._indices = {case: index for index, case in enumerate(cases)}
        self._errand = errand
        self._started: set[Draft] = set()
        self._observing: set[Draft] = set()
        workloads = {id(case.workload): case.workload for case in cases}.values()
        paths = [path for workload in workloads for path in _readable_paths(first.study, workload)]
        self._command, writable = None, []
        distinct = {repr(v): v for v in (first.target.env, *map(_variables, cases)) if v}
        self._variable_sets = list(distinct.values()) or [{}]
        """The variables of the target and of the cases, any of which may hold a secret."""
        self._invocation: Invocation | None = None
        self._suite_output = Output("", {}), 0.0
        job: Job
        if first.workload.entry.command:
            stated = [(case.planned.case.stated, case.built) for case in cases]
            self._command = CommandGroup(first.study.root, first.workload, first.facts, stated)
            self._command.hashes_output = errand == "hash output"
            spreads = [case.parallelism for case in cases]
            job = self._command.job(_group_job(first), first.target.env, spreads)
            paths += self._command.paths
            writable = self._command.writable
        else:
            job = _python_job(cases)
            job["observed"] &= not errand
            job["measures_energy"] &= not errand
            job["listing_candidates"] = errand == "list candidates"
        place = first.study, first.planned.target, first.facts.machine
        worker = launch("supervision.supervisor", job, *place, paths, writable)
        self._worker = stack.enter_context(worker)
        self._uses = GroupUses(cases, self._command, self._worker.launch)
        self._places = {first.study.root: "{study}", self._worker.launch.scratch: "{scratch}"}
        self._places |= {case.built.folder: "{build}" for case in cases if case.built}

    @property
    def scratch(self) -> Path:
        """The folder that the supervisor and this process share."""
        return self._worker.launch.scratch

    def start(
        self, case: Draft, round_id: int, cpu: int | None, *, takes_turns: bool, shares_server: bool
    ) -> None:
        order: Start = {
            "order": "start",
            "case": self._indices[case],
            "round": round_id,
            "is_first": case not in self._started,
            "takes_turns": takes_turns,
            "shares_server": shares_server,
            "cpu": cpu,
        }
        if self._invocation:
            order["invocation"] = self._invocation
        if case.profiling:
            order["profiling"] = case.profiling
        self._worker.give(order)
        if order["is_first"]:
            self._started.add(case)
            self._observing.add(case)

    def run_suite(
        self, suite: Draft, invocation: Invocation, *, is_observed: bool, cpu: int | None = None
    ) -> SuiteRun:
        """Run one process of a suite. A failure is left to the benchmarks of that process."""
        if is_observed:
            self._started.discard(suite)
        self._invocation, self._suite_output = invocation, (Output("", {}), 0.0)
        self.start(suite, 0, cpu, takes_turns=False, shares_server=False)
        try:
            reply = self.proceed(suite, cpu, is_last_turn=True)
        finally:  # a time limit may end the round at any moment
            suite.failure = None
        assert reply["event"] == "ended"
        return SuiteRun(reply["outcome"], *self._suite_output)

    def proceed(self, case: Draft, cpu: int | None, *, is_last_turn: bool) -> Paused | Ended:
        """Let a case's process run until it pauses or ends."""
        index = self._indices[case]
        self._worker.give(
            {"order": "proceed", "case": index, "cpu": cpu, "is_last_turn": is_last_turn}
        )
        while (event := self._next_event(case))["event"] != "ended":
            if event["event"] == "paused":
                return event
        assert event["event"] == "ended"
        is_first, outcome = case in self._observing, event["outcome"]
        self._observing.discard(case)
        if outcome["status"] != "ok":
            outcome = _blamed_on_driver(case, outcome)
        if is_first and outcome["status"] != "skipped":
            outcome = self._refusal(case) or outcome
        if outcome["status"] != "ok":
            case.failure = event["outcome"] = outcome
        if is_first:
            self._uses.note_observed(index)
        return event

    def _refusal(self, case: Draft) -> Failure | None:
        """Refuse a case of a pinned target that has used the host's software."""
        place = case.study, case.planned.target, self._worker.launch
        made = case.built.written_outside if case.built else ()
        return unpinned.refusal(*place, self._uses.accesses(self._indices[case]), made=made)

    def files_used(self, case: Draft) -> set[str]:
        """Return the paths that the case's observed process was seen to use."""
        return {name for _, name in self._uses.accesses(self._indices[case])}

    def uses_so_far(self, case: Draft) -> dict[str, str | None]:
        runner = case.suite or case
        return runner.uses | dict(self._uses.declared(self._indices[runner]))

    def finish(self, case: Draft) -> None:
        """Complete a case's uses and description, and take local paths and secrets out of them."""
        index = self._indices[case]
        if self._command:
            # A time limit may have left a paired comparison's supervisor in the middle of a run.
            if not (case.failure or self._errand or case.protocol.get("paired")):
                self._worker.give({"order": "observe", "case": index})
                while self._next_event(case)["event"] != "observed":
                    continue
            case.about = self._command.about(index)
            case.ranks_seen = self._command.ranks_seen.get(index)
        case.failure = case.failure or self._refusal(case)
        self._uses.complete(index)
        _require_unchanged(case)
        case.about = self.scrubbed(case.about)
        case.failure = case.failure and self.scrubbed(case.failure)

    def scrubbed(self, found: _Scrubbed) -> _Scrubbed:
        for variables in self._variable_sets:
            found = scrubbed(found, self._places, variables)
        return found

    def _next_event(self, case: Draft) -> Event:
        """Return the worker's next event, after adding what it says to the case."""
        event, index = next(self._worker.events, None), self._indices[case]
        if event is None:
            planned = case.planned
            raise self._worker.stopped_early(f"measuring {planned.workload} on {planned.target}")
        if event["event"] == "backend":
            case.backend = event["backend"]
        elif event["event"] == "device":
            case.named_device = event
        elif event["event"] == "stack":
            case.add_to_stack(event["compilers"], event["libraries"])
        elif event["event"] == "use" and _is_replaced(case, event["use"], event["version"]):
            case.replaced_software[event["use"]] = event["version"]
        elif event["event"] == "use":
            case.add_use(event["use"], event["version"])
        elif event["event"] == "observed":
            self._uses.add(index, event)
        elif event["event"] == "candidates":
            case.tunable = event["candidates"]
        elif event["event"] == "meter" and self._command:
            self._command.read_meter()
            self._worker.give({"order": "metered"})
        elif event["event"] == "ran" and self._command:
            if case.workload.entry.keep:
                case.kept_files.replace(Path(event["folder"], "scratch"), event["kept"])
            is_listing = bool(self._invocation and self._invocation.get("is_listing"))
            outcome = self._command.check(index, event, is_listing=is_listing)
            if self._invocation and event["result"]["status"] == "ok":
                folder, wall_s = Path(event["folder"]), event["result"]["wall_ms"] / 1e3
                self._suite_output = Output.read(folder / "stdout", folder / REPORT), wall_s
            self._worker.give({"order": "checked", "outcome": outcome})
        return event


def _variables(case: Draft) -> dict[str, str]:
    """Return the workload's `env` for a case."""
    places = {"study": case.study.root, "build": case.built and case.built.folder}
    return case.workload.entry.variables({**case.planned.case.stated, **places})


def _is_replaced(case: Draft, use: str, version: str | None) -> bool:
    """Tell whether the workload's `env` gave a case other software than the target's probe saw."""
    is_probed = use.startswith(("package:", "library:"))
    return bool(case.workload.entry.env) and is_probed and version != case.facts.software.get(use)


def _blamed_on_driver(case: Draft, failure: Failure) -> Failure:
    """Turn a failure into a skip if the case's CUDA needs a newer driver than the host has."""
    environment = environments_of(case.study)[case.planned.target]
    why = environment and wants_gpu(case.target) and nvidia.too_new(environment, failure)
    return {"status": "skipped", "reason": why} if why else failure


def _require_unchanged(case: Draft) -> None:
    """Raise MachineFault if a case's key no longer describes what runs."""
    planned = case.planned
    now = key.machine_conditions(machine_facts(case.study.root))
    now |= key.workload_conditions(case.study, case.workload)
    changes = key.differences(planned.conditions, planned.conditions | now)
    if changes or case.changed_uses:
        raise MachineFault(
            f"{planned.workload} on {planned.target}: something changed during the sweep "
            f"({'; '.join(changes) or min(case.changed_uses)}), so no result was stored; "
            "run it again"
        )


def _group_job(case: Draft) -> GroupJob:
    """Return the part of a job that commands and Python workloads share."""
    return {
        "study": str(case.study.root),
        "protocol": case.protocol,
        "selector": selector_of(case.target, case.facts.device),
        "device": selection.identity(case.facts.device),
    }


def _python_job(cases: Sequence[Draft]) -> PythonJob:
    workload, machine = cases[0].workload, cases[0].facts.machine
    # Any variable but a thread count may make a shipped workload load other files.
    has_other_files = bool(workload.problems or workload.entry.env.keys() - THREAD_VARIABLES)
    return {
        **_group_job(cases[0]),
        "kind": "python",
        "cases": list(map(_python_case, cases)),
        "source": workload.source.locator,
        "home": str(Path.home()),
        "datasets": {name: str(folder_of(data)) for name, data in workload.datasets.items()},
        "memory_limit_bytes": machine["allowance"]["memory_limit_bytes"],
        "observed": "file" in workload.source.locator or has_other_files,
        "measures_energy": workload.protocol.get("energy", not workload.protocol.get("paired")),
        "listing_candidates": False,
    }


def _python_case(draft: Draft) -> PythonCase:
    study, workload, planned, built = draft.study, draft.workload, draft.planned, draft.built
    stated = planned.case.stated
    source, build = workload.source, workload.entry.build
    case: PythonCase = {
        "values": {a: v for a, v in stated.items() if a in source.axes or source.open},
        "build_failure": (built.failure or built.test_failure) if built else None,
        "variables": _variables(draft),
        "variable_axes": workload.entry.env_placeholders,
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
            axes=list(names_in(" ".join(build.texts))),
        )
    return case


def _library(
    study: Study, workload: StudyWorkload, axes: Mapping[str, object], built: Built | None
) -> str | None:
    values = {**axes, "study": study.root, "build": built and built.folder}
    typed = workload.entry.library
    return typed and os.path.normpath(study.root / fill(typed, values))


def _readable_paths(study: Study, workload: StudyWorkload) -> list[Path]:
    """List what a workload's processes must be able to read."""
    paths = [study.root / name for name in [*workload.entry.files, *workload.paths]]
    paths += map(folder_of, workload.datasets.values())
    if source := workload.source.locator.get("file"):
        paths += [(study.root / source).parent, study.root / source]
    if workload.entry.library and not workload.entry.build:
        paths += {Path(str(_library(study, workload, c.stated, None))) for c in workload.cases}
    return paths
