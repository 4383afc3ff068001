"""Measures the study of a checkup, one check after another, and stores its records."""

from collections.abc import Sequence
from pathlib import Path

from provenbench.analysis.checkup.health import Check, checks_of
from provenbench.analysis.checkup.results import CheckResult, check_results, standard_of
from provenbench.analysis.points import stored_points
from provenbench.files.disk import machine_lock
from provenbench.measure import ad_hoc
from provenbench.measure.checkup.devices import Chosen
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.engine import measure
from provenbench.measure.executor import InEnvironments
from provenbench.measure.stopping import OnceEach
from provenbench.measure.targets import Targets
from provenbench.model.checkup import AXIS, WORKLOAD
from provenbench.model.errors import Problem
from provenbench.records.evidence import evidence_of
from provenbench.report.text.bar import TimedBar
from provenbench.study.loading import load_study
from provenbench.workloads.checkup.axes import WEIGHTS


class Checkup:
    """The study of some devices' checkup, in a folder that holds nothing else."""

    def __init__(self, folder: Path, chosen: Chosen, seconds: float) -> None:
        workload = {"uses": WORKLOAD, "protocol": {"seconds": seconds}}
        config: ad_hoc.Config = {"targets": chosen.targets, "workloads": {WORKLOAD: workload}}
        ad_hoc.save_study(ad_hoc.study_with(folder, config), config, [])
        self.study, self._seconds = load_study(folder), seconds
        self._models = dict(zip(chosen.targets, chosen.models, strict=True))
        self._faults = list(chosen.unreached)

    def run(self, baseline: Sequence[CheckResult]) -> list[Check]:
        """Check each device, and return the verdicts."""
        workloads = self.study.workloads.values() if self._models else ()
        cases = Targets().drafts(self.study, workloads, new_session())
        weights = [WEIGHTS[_check_of(case)] for case in cases]
        bar = TimedBar(self._seconds * len(self._models), sum(weights))
        with machine_lock(timed=True), bar, InEnvironments(cases, on_fault=self._note) as executor:
            for case, weight in zip(cases, weights, strict=True):
                model, check = self._models[case.planned.target], _check_of(case)
                bar.begin_step(f"{model}: {check}", weight)
                earlier = (r for r in baseline if (r.model, r.name) == (model, check))
                standard = standard_of(earlier, str(case.planned.conditions["source"]))
                for record in measure([case], executor, OnceEach()):
                    if standard and "checked" in record.about:
                        record.about["checked"]["baseline"] = standard
                    ad_hoc.store(self.study.root, [record])
        results = check_results(stored_points(evidence_of(self.study).today))
        unreached = (Check(device, "all", "inconclusive", why) for device, why in self._faults)
        return [*checks_of(results), *unreached]

    def _note(self, target: str, fault: Problem | OSError) -> None:
        self._faults.append((self._models[target], f"the checks broke off: {fault}"))


def _check_of(case: Draft) -> str:
    return str(case.planned.case.axes[AXIS])
