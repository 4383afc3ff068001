"""Gathers a case's events into its record."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from provenbench import __version__
from provenbench.provenance.key import key_of
from provenbench.provenance.probe import Facts, now
from provenbench.records.record import WITH_FIGURES, Metric, Process, Record
from provenbench.records.standing import Standing
from provenbench.study.commands import MetricRule
from provenbench.study.loading import Study, StudyWorkload


def _metrics(workload: StudyWorkload) -> dict[str, Metric]:
    def method(rule: MetricRule) -> str:
        if not workload.entry.command:
            return "synchronised wall time of a call"
        return "printed by the command" if rule.pattern else "wall time of the process"

    return {
        name: Metric.model_validate({"unit": r.unit, "better": r.better, "method": method(r)})
        for name, r in workload.metrics.items()
    }


@dataclass
class Draft:
    standing: Standing
    session: str
    backend: str | None = None
    uses: dict[str, str | None] = field(default_factory=dict)
    disturbed_by: str | None = None
    """A use that changed between two processes, which then measured different things."""
    processes: list[Process] = field(default_factory=list)
    """The warm-up first."""
    about: dict[str, Any] = field(default_factory=dict)

    def used(self, use: str, version: str | None) -> None:
        if self.uses.setdefault(use, version) != version:
            self.disturbed_by = use

    def record(self, study: Study, facts: Facts, last: dict[str, Any], label: str | None) -> Record:
        standing, status = self.standing, last["status"]
        assert standing.basis
        conditions = standing.conditions
        workload = study.workloads[standing.workload]
        if status == "ok" and workload.entry.check == []:
            status = "unverified"
        device, driver = self._did_the_work(facts, workload)
        return Record(
            id=secrets.token_hex(8),
            key=key_of(standing.basis, self.uses),
            basis=standing.basis,
            target=standing.target,
            workload=standing.workload,
            case=standing.case.name,
            axes=standing.case.axes,
            label=label,
            date=now(),
            status=status,
            reason=last.get("reason"),
            device=device,
            driver=driver,
            conditions=conditions,
            uses=dict(sorted(self.uses.items())),
            provenance={
                "provenbench": __version__,
                "machine": facts.machine,
                "device": facts.device,
                "environment": facts.environment,
                "runtime": facts.runtime,
                "lock": conditions["lock"],
                "image": facts.image,
                "backend": self.backend,
            },
            protocol=workload.protocol,
            metrics=_metrics(workload),
            about=self.about,
            # Times taken before a failure are times of something that does not work.
            warmup=self.processes[0] if status in WITH_FIGURES else None,
            processes=self.processes[1:] if status in WITH_FIGURES else [],
            log=last.get("log") or None,
            session=self.session,
        )

    def _did_the_work(self, facts: Facts, workload: StudyWorkload) -> tuple[str, str]:
        if workload.entry.command and not facts.device:
            return facts.machine["cpu"]["model"], "none"
        if workload.entry.command and facts.device and not workload.entry.confirm_device:
            return f"{facts.device['name']} (unconfirmed)", facts.device["driver"]
        if facts.device and self.backend != "numpy":
            return facts.device["name"], facts.device["driver"]
        return facts.machine["cpu"]["model"], facts.software.get("library:blas") or "none"
