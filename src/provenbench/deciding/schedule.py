"""Decides which case of a paired comparison gets the next round, and when each case stops."""

import collections
import logging
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from provenbench.analysis.intervals import (
    ClockName,
    Estimate,
    Measured,
    paired_estimate,
    pairs_for_alarm,
    width,
)
from provenbench.deciding.budget import Budget, OutOfTime
from provenbench.deciding.pacing import Pace
from provenbench.deciding.rounds import SideCase, one_round
from provenbench.measure.sides import MOST_PAIRS
from provenbench.study.config import Processes
from provenbench.study.loading import Study

_log = logging.getLogger(__name__)
_ROUNDS_IN_TIME = 15
"""However noisy their turns, this many rounds must fit: too few pairs give no interval."""


@dataclass(eq=False)
class Question:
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
    can_alarm: bool = False
    """Whether it has had the pairs that an alarm needs."""

    @property
    def has_failed(self) -> bool:
        return all(case.failure for case in self.cases)


@dataclass
class Schedule:
    """The rounds of one comparison."""

    study: Study
    budget: Budget
    threshold: float
    clock: ClockName
    is_settled: Callable[[Estimate], bool]
    _comparisons: int = 1
    """How many ratios share the risk of a false alarm."""

    def run(self, questions: Sequence[Question]) -> None:
        """Measure the cases. Raise Problem if the user's limit does not hold one pair of each."""
        self._take_first_pairs(questions)
        self._comparisons = _comparisons_in(questions)
        waiting = [question for question in questions if self._is_open(question)]
        self._announce(waiting)
        while waiting:
            # Under a limit, no case gets extra pairs while another could not raise an alarm.
            question = min(waiting, key=lambda q: (self.budget.is_limit and q.can_alarm, q.spent_s))
            may_stop = self.budget.is_limit or question.can_alarm
            if may_stop and question.last_s > self.budget.left_s:
                waiting.remove(question)
                continue
            try:
                with self.budget.enforced():
                    self._take_round(question, len(waiting))
            except OutOfTime:
                _log.info("--seconds ran out during a pair, which is left out.")
                for draft in (case.draft for case in question.cases):
                    draft.processes = [p for p in draft.processes if p.round != question.rounds]
                return
            if not self._is_open(question):
                waiting.remove(question)

    def _take_first_pairs(self, questions: Sequence[Question]) -> None:
        """Give each case its warm-up and one pair, in random order so that a few stand for all."""
        count, costs_s = len(questions), list[float]()
        self._comparisons = _comparisons_in(questions)
        pairs = pairs_for_alarm(self._comparisons)
        for question in random.sample(questions, count):
            began = time.monotonic()
            try:
                with self.budget.enforced(trial=True):
                    while question.rounds < 2 and not question.has_failed:
                        self._take_round(question, count)
            except OutOfTime:
                so_far_s = time.monotonic() - began
                least_s = max(so_far_s, 2 * (question.spent_s or so_far_s))
                is_slowest = least_s > max(costs_s, default=0)
                costs_s += [least_s] if is_slowest else []
                is_known = question.rounds > 0 or not is_slowest
                self.budget.refuse(costs_s, count, pairs, is_known=is_known)
            costs_s.append(question.spent_s)
            if self.budget.is_too_short(costs_s, count):
                self.budget.refuse(costs_s, count, pairs, is_known=True)

    def _announce(self, waiting: Sequence[Question]) -> None:
        """Say so early if the pairs that an alarm needs will not fit in the budget."""
        pairs = pairs_for_alarm(self._comparisons)
        more_s = (pairs - 1) * sum(question.last_s for question in waiting)
        if waiting and more_s > self.budget.left_s:
            _log.info(
                "An alarm on a time needs %d pairs of each case, which take about %d s%s.",
                pairs,
                math.ceil(self.budget.spent_s + more_s),
                "; --seconds allows fewer" if self.budget.is_limit else "",
            )

    def _take_round(self, question: Question, open_cases: int) -> None:
        began = time.monotonic()
        rounds_left = max(2, _ROUNDS_IN_TIME + math.log2(self._comparisons) - question.rounds)
        pace = Pace(
            question.cases[0].supervisor.job["protocol"]["seconds"],
            max(math.log1p(self.threshold), question.difference),
            self.budget.left_s / open_cases / rounds_left,
        )
        one_round(question.cases, question.rounds, pace)
        question.rounds, question.last_s = question.rounds + 1, time.monotonic() - began
        question.spent_s += question.last_s

    def _is_open(self, question: Question) -> bool:
        """Look at a case's pairs so far, and tell whether more pairs are wanted."""
        if question.rounds > MOST_PAIRS or question.has_failed:
            return False
        if question.rounds <= question.next_look:
            return True
        question.next_look = 1.03 * question.rounds - 1
        found, pairs = list(self._estimates(question)), question.rounds - 1
        question.difference = min((abs(one.log_ratio) for one in found if one), default=0)
        # Where other work takes nearly all of the time, no number of pairs gives an interval.
        has_most = pairs >= pairs_for_alarm(self._comparisons, disturbed=True)
        question.can_alarm = all(
            (has_most or math.isfinite(width(one.corrected))) if one else pairs >= Processes().min
            for one in found
        )
        return not (question.can_alarm and all(self.is_settled(one) for one in found if one))

    def _estimates(self, question: Question) -> Iterator[Estimate | None]:
        """Yield the estimate for each metric of each side, or None where it cannot be paired."""
        baseline, *others = (case for case in question.cases if not case.failure)
        if baseline.side or not others:
            yield None
            return
        for name, rule in self.study.workloads[baseline.draft.planned.workload].metrics.items():
            a, *candidates = (
                Measured(c.draft.processes, c.draft.warmup, name, self.clock, bool(rule.measure))
                for c in (baseline, *others)
            )
            counted = rule.measure == "instructions"
            for b in candidates:
                yield paired_estimate(
                    a, b, comparisons=self._comparisons, may_stop=True, counted=counted
                )


def _comparisons_in(questions: Sequence[Question]) -> int:
    """Count the ratios as `compare` will: for each candidate, those of the one that has most.

    A case's parts, and the total that it adds to, are known only after its warm-up.
    """
    ratios: dict[int, float] = collections.defaultdict(float)
    for question in (question for question in questions if question.cases[0].side == 0):
        for case in question.cases[1:]:
            warmup, total = case.draft.warmup, case.draft.about.get("total")
            ratios[case.side] += len(warmup.samples) if warmup else 1
            ratios[case.side] += 1 / total[1] if total else 0
    return max(1, len(ratios) * round(max(ratios.values(), default=0)))
