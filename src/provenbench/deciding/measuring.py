"""Measures sides in pairs until each case is settled or the time is spent, and stores records."""

import contextlib
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence

from provenbench.analysis.compare.selections import Selection
from provenbench.analysis.intervals import ClockName, Estimate
from provenbench.deciding.budget import Budget
from provenbench.deciding.rounds import SideCase, directed
from provenbench.deciding.schedule import Question, Schedule
from provenbench.environments import datasets
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import runtime_of
from provenbench.files.machine_lock import machine_lock
from provenbench.measure.builds.builder import Builder, Built
from provenbench.measure.sides import Side
from provenbench.model.errors import Problem
from provenbench.provenance.probe import Probe, probe_target, store_probe
from provenbench.records.evidence import Entry
from provenbench.records.identity import key_of_values
from provenbench.records.planned import planned_cases
from provenbench.study.loading import Study, StudyWorkload
from provenbench.sweep.measuring import GroupRun

_log = logging.getLogger(__name__)


class PairedRunner:
    """Measures sides of one study. The caller holds the study's file lock."""

    def __init__(self, seconds: float | None, threshold: float, clock: ClockName = "wall") -> None:
        """`seconds` is the user's limit on each call of `measure`, if there is one."""
        self._seconds, self._threshold, self._clock = seconds, threshold, clock
        self._probes: dict[str, Probe] = {}

    def builds(self, side: Side) -> Iterator[tuple[str, StudyWorkload, list[Built | None]]]:
        """Build a side, and yield each target that is there with each workload and its builds."""
        for workload in side.study.workloads.values():
            for name, data in workload.datasets.items():
                datasets.fetch(name, data, side.study.root)
            for target in workload.targets:
                if (probe := self._probe(side.study, target)).ready and probe.facts:
                    builder = Builder(side.study, target, workload, probe.facts)
                    with machine_lock(timed=False):
                        builds = [builder.built(case.stated) for case in workload.cases]
                    yield target, workload, builds

    def measure(
        self, sides: Sequence[Side], is_settled: Callable[[Estimate], bool]
    ) -> list[Selection]:
        """Measure each side against the first, and return what was stored for each."""
        session, questions = secrets.token_hex(8), dict[object, Question]()
        built = [(n, side, *group) for n, side in enumerate(sides) for group in self.builds(side)]
        found = [Selection(side.name, [], [], side.axis, not side.axis) for side in sides]
        with machine_lock(timed=True), contextlib.ExitStack() as stack:
            for number, side, target, workload, builds in built:
                probe = self._probes[target]
                assert probe.facts
                planned = planned_cases(side.study, target, workload, probe)
                run = GroupRun(side.study, probe.facts, planned, builds, session)
                supervisor = stack.enter_context(directed(run))
                for index, case in enumerate(workload.cases):
                    rest = key_of_values(case.identity, without=side.axis)
                    question = questions.setdefault(
                        (side.axis and target, workload.name, rest), Question()
                    )
                    question.cases.append(SideCase(number, supervisor, index))
            budget = Budget(self._seconds)
            schedule = Schedule(sides[0].study, budget, self._threshold, self._clock, is_settled)
            schedule.run(list(questions.values()))
            for own in (case for question in questions.values() for case in question.cases):
                record = own.supervisor.run.store(own.index, own.failure, None)
                found[own.side].entries.append(Entry(record, record.target, "current"))
        return found

    def _probe(self, study: Study, target: str) -> Probe:
        if target not in self._probes:
            with machine_lock(timed=False):
                if environments_of(study)[target]:
                    runtime_of(study, target).build()
                probe = self._probes[target] = probe_target(study, target)
            store_probe(study, target, probe)
            if probe.problem:
                raise Problem(f"{study.document.name}: {probe.problem}")
            if not probe.ready:
                _log.info("Leaving out %s: %s", target, probe.absent)
        return self._probes[target]
