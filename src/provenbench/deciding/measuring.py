"""Measures sides in pairs until each case is settled or the time is spent, and stores records."""

import contextlib
import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from provenbench.analysis.compare.process_pairs import (
    Estimate,
    Pairs,
    estimate,
    pairs_of,
    timings_of,
)
from provenbench.analysis.compare.ratios import ClockName
from provenbench.analysis.compare.selections import Selection
from provenbench.deciding.pacing import Pace
from provenbench.deciding.rounds import SideCase, directed, one_round
from provenbench.deciding.sides import MOST_PAIRS, Side
from provenbench.environments import datasets
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import runtime_of
from provenbench.files.machine_lock import machine_lock
from provenbench.model.errors import Problem
from provenbench.programs.builds import Builder, Built
from provenbench.provenance.probe import Probe, probe_target, store_probe
from provenbench.records.evidence import Entry
from provenbench.records.identity import key_of_values
from provenbench.records.planned import planned_cases
from provenbench.study.config import Processes
from provenbench.study.loading import Study, StudyWorkload
from provenbench.sweep.measuring import GroupRun

_log = logging.getLogger(__name__)
_ROUNDS_IN_TIME = 15
"""However noisy their turns, this many rounds must fit: too few pairs give no interval."""


@dataclass
class _Question:
    """One case on all the sides that have it."""

    cases: list[SideCase] = field(default_factory=list)
    rounds: int = 0
    """With the warm-up."""
    spent_s: float = 0.0
    last_s: float = 0.0
    next_look: float = 0.0
    """The round after which to look again. Looking after each of thousands would take longer."""
    difference: float = 0.0
    """The size of the smallest ratio so far, as a logarithm. A large one needs less precision."""


class PairedRunner:
    """Measures sides of one study. The caller holds the study's file lock."""

    def __init__(self, seconds: float, threshold: float, clock: ClockName = "wall") -> None:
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
        session, questions = secrets.token_hex(8), dict[object, _Question]()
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
                        (side.axis and target, workload.name, rest), _Question()
                    )
                    question.cases.append(SideCase(number, supervisor, index))
            self._take_rounds(list(questions.values()), sides[0].study, is_settled)
            for own in (case for question in questions.values() for case in question.cases):
                record = own.supervisor.run.store(own.index, own.failure, None)
                found[own.side].entries.append(Entry(record, record.target, "current"))
        return found

    def _take_rounds(
        self, questions: list[_Question], study: Study, is_settled: Callable[[Estimate], bool]
    ) -> None:
        """Give the next round to the open case that has had the least time."""
        end, waiting = time.monotonic() + self._seconds, list(questions)
        comparisons = sum(
            len(study.workloads[case.draft.planned.workload].metrics)
            for question in questions
            for case in question.cases[1:]
            if question.cases[0].side == 0
        )
        while waiting:
            question = min(waiting, key=lambda question: question.spent_s)
            began = time.monotonic()
            if question.rounds > 1 and began + question.last_s > end:
                waiting.remove(question)
                continue
            rounds_left = max(2, _ROUNDS_IN_TIME + math.log2(comparisons or 1) - question.rounds)
            pace = Pace(
                question.cases[0].supervisor.job["protocol"]["seconds"],
                max(math.log1p(self._threshold), question.difference),
                (end - began) / len(waiting) / rounds_left,
            )
            one_round(question.cases, question.rounds, pace)
            question.rounds, question.last_s = question.rounds + 1, time.monotonic() - began
            question.spent_s += question.last_s
            if question.rounds > MOST_PAIRS or all(case.failure for case in question.cases):
                waiting.remove(question)
            elif question.rounds > max(1, question.next_look):
                question.next_look = 1.03 * question.rounds - 1
                found = list(self._estimates(question, study, comparisons))
                question.difference = min((abs(one.ratio) for one in found if one), default=0)
                has_enough = question.rounds > Processes().min
                if all(is_settled(one) if one else has_enough for one in found):
                    waiting.remove(question)

    def _estimates(
        self, question: _Question, study: Study, comparisons: int
    ) -> Iterator[Estimate | None]:
        """Yield the estimate for each metric of each side, or None where it cannot be paired."""
        baseline, *others = (case for case in question.cases if not case.failure)
        if baseline.side or not others:
            yield None
            return
        on_device = self._clock == "device"
        for name, rule in study.workloads[baseline.draft.planned.workload].metrics.items():
            ours, *theirs = (
                timings_of(
                    case.draft.processes, name, on_device=on_device, steady=bool(rule.measure)
                )
                for case in (baseline, *others)
            )
            for each in (pairs_of(ours, timings) for timings in theirs):
                pairs = Pairs(each, may_stop=True, counted=rule.measure == "instructions")
                yield estimate(pairs, comparisons) if each else None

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
