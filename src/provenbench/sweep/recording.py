"""Gathers a case's events into its record."""

import secrets
import statistics
from dataclasses import dataclass, field
from typing import Any

from provenbench import __version__
from provenbench.provenance.key import key_of
from provenbench.provenance.probe import Facts, now
from provenbench.records.planned import PlannedCase
from provenbench.records.record import WITH_FIGURES, Metric, Process, Record
from provenbench.study.commands import MetricRule
from provenbench.study.loading import Study, StudyWorkload


def _metrics(workload: StudyWorkload, draft: "Draft") -> dict[str, Metric]:
    def method(rule: MetricRule) -> str:
        if not workload.entry.command:
            return str(draft.about.get("method", "synchronised wall time of a call"))
        return "printed by the command" if rule.pattern else "wall time of the process"

    # A workload's parts, such as darktable's modules, are known only once it has run.
    samples = [process.samples for process in (draft.warmup, *draft.processes) if process]
    parts = [name for name in samples[0] if all(name in own for own in samples)] if samples else []
    rules = workload.metrics | {
        name: MetricRule() for name in parts if name not in workload.metrics
    }
    return {
        name: Metric.model_validate({"unit": r.unit, "better": r.better, "method": method(r)})
        for name, r in rules.items()
    }


@dataclass
class Draft:
    planned: PlannedCase
    session: str
    backend: str | None = None
    uses: dict[str, str | None] = field(default_factory=dict)
    disturbed_by: str | None = None
    """A use that changed between two processes, which then measured different things."""
    worker: tuple[str | None, str] | None = None
    """The device and driver, where the workload names others than the target's."""
    warmup: Process | None = None
    processes: list[Process] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    _columns: dict[str, list[float]] = field(default_factory=dict)

    @property
    def on_cpu(self) -> bool:
        return self.backend == "numpy" or bool(self.worker and not self.worker[0])

    def describe(self, about: dict[str, Any]) -> None:
        """Takes the latest process's account, with the median of each extra column."""
        self.about = about
        for name, value in about.get("columns", {}).items():
            self._columns.setdefault(name, []).append(value)
            about["columns"][name] = statistics.median_low(self._columns[name])

    def used(self, use: str, version: str | None) -> None:
        if self.uses.setdefault(use, version) != version:
            self.disturbed_by = use

    def record(self, study: Study, facts: Facts, last: dict[str, Any], label: str | None) -> Record:
        planned, status = self.planned, last["status"]
        assert planned.basis
        conditions = planned.conditions
        workload = study.workloads[planned.workload]
        if status == "ok" and workload.entry.check == []:
            status = "unverified"
        if status not in WITH_FIGURES:  # they would be times of something that does not work
            self.warmup, self.processes = None, []
            self.about.pop("columns", None)
        device, driver = self._did_the_work(facts, workload)
        return Record(
            id=secrets.token_hex(8),
            key=key_of(planned.basis, self.uses),
            basis=planned.basis,
            target=planned.target,
            workload=planned.workload,
            case=planned.case.name,
            axes=planned.case.axes,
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
            metrics=_metrics(workload, self),
            about=self.about,
            warmup=self.warmup,
            processes=self.processes,
            log=last.get("log") or None,
            session=self.session,
        )

    def _did_the_work(self, facts: Facts, workload: StudyWorkload) -> tuple[str, str]:
        if self.worker:
            return self.worker[0] or facts.machine["cpu"]["model"], self.worker[1]
        if workload.entry.command and not facts.device:
            return facts.machine["cpu"]["model"], "none"
        if workload.entry.command and facts.device and not workload.entry.confirm_device:
            return f"{facts.device['name']} (unconfirmed)", facts.device["driver"]
        if facts.device and self.backend != "numpy":
            return facts.device["name"], facts.device["driver"]
        return facts.machine["cpu"]["model"], facts.software.get("library:blas") or "none"
