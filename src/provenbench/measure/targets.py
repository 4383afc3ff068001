"""Prepares a target's cases for the engine, where no rule of Snakemake has done that."""

import logging
from collections.abc import Iterable

from provenbench.environments import datasets
from provenbench.files.disk import machine_lock
from provenbench.measure.builds import Builder
from provenbench.measure.draft import Draft
from provenbench.measure.suites.listing import benchmark_drafts
from provenbench.model.errors import Problem
from provenbench.provenance.probe import Probe, probe_target, store_probe
from provenbench.records.planned import planned_cases
from provenbench.study.loading import Study, StudyWorkload


class Targets:
    """The targets of one study folder. Each is built and probed once."""

    def __init__(self) -> None:
        self._probes: dict[str, Probe] = {}

    def drafts(self, study: Study, workloads: Iterable[StudyWorkload], session: str) -> list[Draft]:
        """Build the workloads, and return a draft for each case on each target that is present."""
        drafts = []
        for workload in workloads:
            for name, data in workload.datasets.items():
                datasets.fetch(name, data, study.root)
            for target in workload.targets:
                if (probe := self.probe(study, target)).ready and (facts := probe.facts):
                    build = Builder(study, target, workload, facts).built
                    cases = planned_cases(study, target, workload, probe, finds_records=False)
                    with machine_lock(timed=False):
                        for planned in cases:
                            case = Draft(study, facts, planned, session, build(planned.case.stated))
                            drafts += benchmark_drafts(case) if workload.entry.suite else [case]
        return drafts

    def probe(self, study: Study, target: str) -> Probe:
        if target not in self._probes:
            with machine_lock(timed=False):
                probe = self._probes[target] = probe_target(study, target)
            store_probe(study, target, probe)
            if probe.problem:
                raise Problem(f"{study.document.name}: {probe.problem}")
            if not probe.ready:
                logging.getLogger(__name__).info("Leaving out %s: %s", target, probe.absent)
        return self._probes[target]
