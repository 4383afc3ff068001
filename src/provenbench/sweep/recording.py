"""Gathers a case's events into its record."""

import json
import re
import secrets
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provenbench import __version__, shipped
from provenbench.layout import cache
from provenbench.provenance.key import key_of
from provenbench.provenance.probe import Facts, now
from provenbench.records.record import WITH_FIGURES, Metric, Process, Record
from provenbench.records.standing import Standing
from provenbench.study.loading import Study

WALL_TIME = {"time": Metric(unit="ms", better="lower", method="synchronised wall time of a call")}


def without_local_paths(value: Any, study: Path, scratch: Path) -> Any:
    """Errors and build options hold paths, and paths hold user names."""
    names = {scratch: "{scratch}", shipped.PACKAGE: "{provenbench}", cache(): "{cache}"}
    names |= {Path(sys.prefix): "{python}", Path(sys.base_prefix): "{python}"}
    names |= {Path.home(): "~", study: "{study}"}
    text = json.dumps(value)
    for path in sorted(names, key=lambda path: -len(path.parts)):
        if str(path) not in ("/", "/usr"):
            text = re.sub(rf"{re.escape(json.dumps(str(path))[1:-1])}(?![\w.-])", names[path], text)
    return json.loads(text)


@dataclass
class Draft:
    standing: Standing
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
        device, driver = self._did_the_work(facts)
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
            protocol=study.workloads[standing.workload].protocol,
            metrics=WALL_TIME,
            about=self.about,
            # Times taken before a failure are times of something that does not work.
            warmup=self.processes[0] if status in WITH_FIGURES else None,
            processes=self.processes[1:] if status in WITH_FIGURES else [],
            log=last.get("log") or None,
        )

    def _did_the_work(self, facts: Facts) -> tuple[str, str]:
        if facts.device and self.backend != "numpy":
            return facts.device["name"], facts.device["driver"]
        return facts.machine["cpu"]["model"], facts.software.get("library:blas") or "none"
