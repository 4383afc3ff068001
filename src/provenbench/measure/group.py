"""Directs one supervisor, which runs some cases of one workload on one target."""

import contextlib
from collections.abc import Sequence
from typing import Literal

from provenbench.measure import jobs
from provenbench.measure.commands.group import CommandGroup
from provenbench.measure.draft import Draft
from provenbench.measure.launch import launch
from provenbench.measure.uses import GroupUses
from provenbench.model.errors import MachineFault
from provenbench.model.events import Event, Measured, Paused
from provenbench.model.job import Job
from provenbench.provenance import key
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.scrubbing import scrubbed

Errand = Literal["list candidates", "time candidates", "hash output"]
"""A step of `tune` or of `time --same-output`, whose records are not stored."""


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
        workloads = {id(case.workload): case.workload for case in cases}.values()
        paths = [path for workload in workloads for path in jobs.paths_of(first.study, workload)]
        self._command = None
        job: Job
        if first.workload.entry.command:
            stated = [(case.planned.case.stated, case.built) for case in cases]
            self._command = CommandGroup(first.study.root, first.workload, first.facts, stated)
            self._command.hashes_output = errand == "hash output"
            job = self._command.job(jobs.group_job(first), first.target.env)
            paths += self._command.paths
        else:
            job = jobs.python_job(cases)
            job["observed"] &= not errand
            job["listing_candidates"] = errand == "list candidates"
        place = first.study, first.planned.target, first.facts.machine
        self._worker = stack.enter_context(launch("supervision.supervisor", job, *place, paths))
        self._uses = GroupUses(cases, self._command, self._worker.launch)
        self._places = {first.study.root: "{study}", self._worker.launch.scratch: "{scratch}"}
        self._places |= {case.built.folder: "{build}" for case in cases if case.built}

    def start(
        self, case: Draft, round_id: int, cpu: int | None, *, takes_turns: bool, shares_server: bool
    ) -> None:
        self._worker.give(
            {
                "order": "start",
                "case": self._indices[case],
                "round": round_id,
                "is_first": case not in self._started,
                "takes_turns": takes_turns,
                "shares_server": shares_server,
                "cpu": cpu,
            }
        )
        self._started.add(case)

    def proceed(self, case: Draft, cpu: int | None, *, is_last_turn: bool) -> Paused | Measured:
        """Let a case's process run until it pauses or ends."""
        index = self._indices[case]
        self._worker.give(
            {"order": "proceed", "case": index, "cpu": cpu, "is_last_turn": is_last_turn}
        )
        while (event := self._next_event(case))["event"] != "measured":
            if event["event"] == "paused":
                return event
        assert event["event"] == "measured"
        if event["outcome"]["status"] != "ok":
            case.failure = event["outcome"]
        if not case.warmup and not case.processes:
            self._uses.note_observed(index)
        return event

    def uses_so_far(self, case: Draft) -> dict[str, str | None]:
        return case.uses | dict(self._uses.declared(self._indices[case]))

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
        self._uses.complete(index)
        _require_unchanged(case)
        case.about = scrubbed(case.about, self._places, case.target.env)
        case.failure = case.failure and scrubbed(case.failure, self._places, case.target.env)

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
        elif event["event"] == "use":
            case.add_use(event["use"], event["version"])
        elif event["event"] == "observed":
            self._uses.add(index, event)
        elif event["event"] == "candidates":
            case.tunable = event["candidates"]
        elif event["event"] == "ran" and self._command:
            self._worker.give({"order": "checked", "outcome": self._command.check(index, event)})
        return event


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
