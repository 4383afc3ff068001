"""Gathers a case's events into its record."""

import secrets
import statistics
from dataclasses import dataclass, field

from provenbench import __version__
from provenbench.model.disturbance import DISTURBED, least_disturbed, main_causes, share_of
from provenbench.model.events import DeviceNamed
from provenbench.model.measurement import (
    LOWERED_CLOCK,
    Description,
    Failure,
    Status,
)
from provenbench.model.metrics import COUNTED, NAMED
from provenbench.provenance.key import key_of
from provenbench.provenance.probe import Facts, now
from provenbench.records.planned import PlannedCase
from provenbench.records.record import Metric, Process, Record
from provenbench.study.commands import MetricRule
from provenbench.study.config import Processes, Target, ThisMachine
from provenbench.study.loading import Study, StudyWorkload


def _metrics(workload: StudyWorkload, draft: "Draft") -> dict[str, Metric]:
    def method(rule: MetricRule) -> str:
        if not workload.entry.command:
            return draft.about.get("method", "synchronised wall time of a call")
        if rule.measure == "instructions":
            counter = draft.about.get("details", {}).get("counted_by")
            return next((m for name, m in COUNTED.items() if name == counter), rule.measure)
        if rule.measure:
            return NAMED[rule.measure].method
        return "printed by the command" if rule.pattern else "wall time of the process"

    # A workload's timed parts are known only once it has run.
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
    """A case's record while its processes are still being measured."""

    planned: PlannedCase
    session: str
    backend: str | None = None
    uses: dict[str, str | None] = field(default_factory=dict)
    changed_uses: set[str] = field(default_factory=set)
    """The uses that changed between two processes, which then measured different things."""
    named: DeviceNamed | None = None
    """The device and driver, where the workload names others than the target's."""
    warmup: Process | None = None
    processes: list[Process] = field(default_factory=list)
    about: Description = field(default_factory=Description)
    _columns: dict[str, list[float]] = field(default_factory=dict)

    @property
    def on_cpu(self) -> bool:
        return self.backend == "numpy" or bool(self.named and not self.named["device"])

    def describe(self, about: Description) -> None:
        """Take the latest process's description, with the median of each extra column."""
        self.about = about
        for name, value in about.get("columns", {}).items():
            self._columns.setdefault(name, []).append(value)
            about["columns"][name] = statistics.median_low(self._columns[name])

    def used(self, use: str, version: str | None) -> None:
        if self.uses.setdefault(use, version) != version:
            self.changed_uses.add(use)

    def forget_files(self, names: set[str]) -> None:
        """Drop the uses of files that the case itself writes, since they are no inputs."""
        for use in (f"{kind}:{name}" for name in names for kind in ("file", "external")):
            self.uses.pop(use, None)
            self.changed_uses.discard(use)

    def note_unobserved(self, gaps: list[str]) -> None:
        """Say on the row that the case may depend on more than its uses, if there is a reason."""
        if gaps:
            about = self.about
            about["unobserved"] = gaps
            about["details"] = about.get("details", {}) | {"dependencies": "not all observed"}
            why = f"a change to what it uses may go unnoticed, since {'; and '.join(gaps)}"
            about["notes"] = [*about.get("notes", []), why]

    def record(
        self, study: Study, facts: Facts, failure: Failure | None, label: str | None
    ) -> Record:
        planned, conditions = self.planned, self.planned.conditions
        assert planned.basis
        workload = study.workloads[planned.workload]
        status: Status = "unverified" if workload.entry.check == [] else "ok"
        if failure:  # earlier processes would be times of something that does not work
            status, self.warmup, self.processes = failure["status"], None, []
            self.about.pop("columns", None)
            if failure.get("transient"):
                self.about["transient"] = True
        is_paired = workload.protocol.get("paired")  # its time decides how many there are
        set_aside = self._set_aside(
            Processes().min if is_paired else workload.protocol["processes"]["min"]
        )
        self._note_lowered_clock()
        device, driver = self._device_and_driver(
            facts, workload, study.config.targets[planned.target]
        )
        return Record(
            id=secrets.token_hex(8),
            key=key_of(planned.basis, self.uses),
            basis=planned.basis,
            target=planned.target,
            workload=planned.workload,
            case=planned.case.name,
            axes=planned.case.axes,
            implied=planned.case.implied,
            label=label,
            date=now(),
            status=status,
            reason=failure["reason"] if failure else None,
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
                "lock": str(conditions["lock"] or "") or None,
                "image": facts.image,
                "backend": self.backend,
            },
            protocol=workload.protocol,
            metrics=_metrics(workload, self),
            about=self.about,
            warmup=self.warmup,
            processes=self.processes,
            log=(failure.get("log") or None) if failure else None,
            session=self.session,
            set_aside=set_aside,
        )

    def _set_aside(self, least: int) -> list[Process]:
        """Take out the disturbed processes, but for the least disturbed if too few would stay."""
        taken = self.processes
        self.processes = least_disturbed(taken, least, lambda p: (p.disturbed, share_of(p.lost)))
        kept = set(map(id, self.processes))
        if losses := [process.lost for process in self.processes if process.disturbed]:
            share = f"{len(losses)} of {len(self.processes)} processes"
            self.about.setdefault("details", {})[DISTURBED] = share
            self.about.setdefault("notes", []).append(
                f"{self.planned.case.name or 'it'} stayed disturbed in {share}, by "
                f"{main_causes(losses)}, so its time may be too long"
            )
        return [process for process in taken if id(process) not in kept]

    def _note_lowered_clock(self) -> None:
        if count := sum(bool(process.lowered_clock) for process in self.processes):
            share = f"{count} of {len(self.processes)} processes"
            self.about.setdefault("details", {})["lowered_clock"] = share
            self.about.setdefault("notes", []).append(f"{LOWERED_CLOCK}, in {share}")

    def _device_and_driver(
        self, facts: Facts, workload: StudyWorkload, target: Target
    ) -> tuple[str, str]:
        """Name what did the work, which need not be the target's device."""
        cpu, entry = facts.machine["cpu"]["model"], workload.entry
        if self.named:
            return self.named["device"] or cpu, self.named["driver"]
        is_guess = isinstance(target, ThisMachine) and not entry.confirm_device
        if entry.command and (not facts.device or is_guess):
            return cpu, "none"
        if entry.command and facts.device and not entry.confirm_device:
            return f"{facts.device['name']} (unconfirmed)", facts.device["driver"]
        if facts.device and self.backend != "numpy":
            return facts.device["name"], facts.device["driver"]
        return cpu, facts.software.get("library:blas") or "none"
