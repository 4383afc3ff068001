"""Runs candidates in the target's environment, just as a sweep runs cases."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from provenbench.environments.runtimes.base import stopped_early
from provenbench.measure.builds.builder import Builder
from provenbench.measure.launch import launch
from provenbench.model.events import Event
from provenbench.model.job import Parameters
from provenbench.model.measurement import Status
from provenbench.provenance.probe import Facts
from provenbench.provenance.scrubbing import scrubbed
from provenbench.records.planned import PlannedCase
from provenbench.study.loading import Study
from provenbench.sweep.measuring import SUPERVISOR, paths_of, python_job

SAMPLING_S = 0.05


@dataclass
class Candidate:
    """One set of parameters, and how it has fared."""

    parameters: Parameters
    """Empty for the workload as it is."""
    status: Status | Literal["untried"] = "untried"
    reason: str | None = None
    search_ms: float | None = None
    """The median of its one process in the search."""
    confirmed_ms: list[float] = field(default_factory=list)
    """The medians of fresh processes, interleaved with the other finalists'."""
    chosen: bool = False


@dataclass(frozen=True)
class CandidateRunner:
    """Lists and measures candidates on one target."""

    study: Study
    facts: Facts

    def candidates(self, cases: list[PlannedCase]) -> list[tuple[list[Candidate], str | None]]:
        """List each case's candidates, with the reason if the case failed to give any."""
        found: list[tuple[list[Candidate], str | None]] = [([], None)] * len(cases)
        listed: list[Candidate] = []
        untuned = [dataclasses.replace(case, tuned={}) for case in cases]
        for event in self._events(untuned, 0, None):
            if event["event"] == "candidates":
                listed = list(map(Candidate, event["candidates"]))
            elif event["event"] == "end" and (outcome := event["outcome"])["status"] != "ok":
                reason = None if outcome["status"] == "skipped" else outcome["reason"]
                found[event["case"]], listed = (listed, reason), []
        return found

    def search(
        self, case: PlannedCase, batch: Sequence[Candidate], timeout_s: float, end: float
    ) -> None:
        """Time each candidate in one short process, until the monotonic clock reaches `end`."""
        with contextlib.closing(self._medians(case, batch, 0, timeout_s)) as medians:
            for candidate, _, median in medians:
                candidate.search_ms = median
                if time.monotonic() > end:
                    return

    def confirm(self, case: PlannedCase, finalists: Sequence[Candidate], timeout_s: float) -> None:
        """Time the finalists again, interleaved, in as many processes as the protocol needs."""
        count = max(3, self.study.workloads[case.workload].protocol["processes"]["min"])
        for candidate, number, median in self._medians(case, finalists, count, timeout_s):
            if median is None:
                candidate.confirmed_ms, candidate.search_ms = [], None
            elif number:
                candidate.confirmed_ms.append(median)

    def _medians(
        self, case: PlannedCase, batch: Sequence[Candidate], processes: int, timeout_s: float
    ) -> Generator[tuple[Candidate, int, float | None], None, None]:
        """Yield each process's candidate, round and median, which is None for a failure."""
        group = [dataclasses.replace(case, tuned=candidate.parameters) for candidate in batch]
        with contextlib.closing(self._events(group, processes, timeout_s)) as events:
            for event in (event for event in events if event["event"] == "end"):
                candidate, outcome, median = batch[event["case"]], event["outcome"], None
                candidate.status = outcome["status"]
                if outcome["status"] == "ok":
                    median = statistics.median(outcome["measurement"]["samples"]["time"])
                else:
                    candidate.reason = outcome["reason"]
                yield candidate, event["round"], median

    def _events(
        self, group: list[PlannedCase], processes: int, timeout_s: float | None
    ) -> Generator[Event, None, None]:
        """Run the warm-up round and `processes` more. With no time-out, only list candidates."""
        study, name = self.study, group[0].target
        workload, target = study.workloads[group[0].workload], study.config.targets[name]
        builder = Builder(study, name, workload, self.facts)
        job = python_job(study, self.facts, group, [builder.built(s.case.stated) for s in group])
        job["protocol"] = {**job["protocol"], "processes": {"min": processes, "max": processes}}
        job["protocol"]["disturbance"], job["gpu"] = 1, None  # the finalists are interleaved
        job["observed"] = False  # nothing is stored
        if timeout_s is None:
            job["listing_candidates"] = True
        else:
            job["protocol"].update({"seconds": SAMPLING_S, "timeout": timeout_s})
        left, paths = len(group), paths_of(study, workload)
        with launch(SUPERVISOR, job, study, name, self.facts.machine, paths) as (started, events):
            for event in events:
                if event["event"] == "end" and event["last"]:
                    left -= 1
                    if (outcome := event["outcome"])["status"] != "ok":
                        event["outcome"] = scrubbed(outcome, {study.root: "{study}"}, target.env)
                yield event
            if left:
                raise stopped_early(started, f"tuning {workload.name} on {name}")
