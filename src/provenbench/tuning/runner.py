"""Runs candidates in the target's environment, just as a sweep runs cases."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from provenbench.environments.runtimes import runtime_of
from provenbench.environments.runtimes.base import stopped_early
from provenbench.model.errors import MachineFault
from provenbench.programs.builds import Builder
from provenbench.programs.launching import launch
from provenbench.provenance.probe import Facts
from provenbench.provenance.scrubbing import scrubbed
from provenbench.records.planned import PlannedCase
from provenbench.study.loading import Study
from provenbench.sweep.measuring import job_of, paths_of


@dataclass
class Candidate:
    parameters: dict[str, Any]
    """Empty for the workload as it is."""
    status: str = "untried"
    reason: str | None = None
    search_ms: float | None = None
    """From one process."""
    confirmed_ms: list[float] = field(default_factory=list)
    """The medians of fresh processes, interleaved with the other finalists'."""
    chosen: bool = False


@dataclass(frozen=True)
class Bench:
    study: Study
    facts: Facts

    def candidates(self, cases: list[PlannedCase]) -> list[tuple[list[Candidate], str | None]]:
        """Each case's, and the reason if it failed to give any."""
        found: list[list[Candidate]] = [[] for _ in cases]
        reasons: list[str | None] = [None] * len(cases)
        untuned = [dataclasses.replace(case, tuned={}) for case in cases]
        for event in self._events(untuned, {"processes": {"min": 0, "max": 0}}, listing=True):
            if event["event"] == "candidates":
                found[event["case"]] = list(map(Candidate, event["candidates"]))
            elif event["event"] == "outcome" and event["status"] != "skipped":
                reasons[event["case"]] = event["reason"]
        return list(zip(found, reasons, strict=True))

    def search(
        self, case: PlannedCase, batch: Sequence[Candidate], timeout_s: float, end: float
    ) -> None:
        """One short process each, until the monotonic clock reaches `end`."""
        protocol = {"processes": {"min": 0, "max": 0}, "seconds": 0.05, "timeout": timeout_s}
        with contextlib.closing(self._outcomes(case, batch, protocol)) as outcomes:
            for candidate, _, median in outcomes:
                candidate.search_ms = median
                if time.monotonic() > end:
                    return

    def confirm(self, case: PlannedCase, finalists: Sequence[Candidate], timeout_s: float) -> None:
        count = max(3, self.study.workloads[case.workload].protocol["processes"]["min"])
        protocol = {
            "processes": {"min": count, "max": count},
            "seconds": 0.05,
            "timeout": timeout_s,
        }
        for candidate, number, median in self._outcomes(case, finalists, protocol):
            if median is None:
                candidate.confirmed_ms, candidate.search_ms = [], None
            elif number:
                candidate.confirmed_ms.append(median)

    def _outcomes(
        self, case: PlannedCase, batch: Sequence[Candidate], protocol: Mapping[str, Any]
    ) -> Generator[tuple[Candidate, int, float | None], None, None]:
        group = [dataclasses.replace(case, tuned=candidate.parameters) for candidate in batch]
        with contextlib.closing(self._events(group, protocol)) as events:
            for event in (event for event in events if event["event"] == "outcome"):
                candidate, process = batch[event["case"]], event.get("process")
                candidate.status, candidate.reason = event["status"], event.get("reason")
                median = statistics.median(process["samples"]["time"]) if process else None
                yield candidate, event["round"], median

    def _events(
        self, group: list[PlannedCase], protocol: Mapping[str, Any], *, listing: bool = False
    ) -> Generator[dict[str, Any], None, None]:
        study, name = self.study, group[0].target
        workload, target = study.workloads[group[0].workload], study.config.targets[name]
        builder = Builder(study, name, workload, self.facts)
        job = job_of(study, self.facts, group, [builder.built(s.case.stated) for s in group])
        job |= {"protocol": workload.protocol | dict(protocol), "listing_candidates": listing}
        left = len(group)
        with (
            launch(
                "supervision.supervisor",
                job,
                study.root,
                target,
                self.facts,
                paths_of(study, workload),
            ) as started,
            contextlib.closing(runtime_of(study, name).events(started)) as events,
        ):
            for event in events:
                if event.get("status") == "fault":
                    raise MachineFault(f"{name}: {event['reason']}")
                if reason := event.get("reason"):
                    event["reason"] = scrubbed(reason, {study.root: "{study}"}, target.env)
                left -= bool(event.get("last"))
                yield event
            if left:
                raise stopped_early(started, f"tuning {workload.name} on {name}")
