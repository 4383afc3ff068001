"""The stopping policy of comparisons: measure pairs until each verdict is settled."""

import collections
import functools
import logging
import math
import random
import statistics
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from provenbench.analysis import verdict
from provenbench.analysis.confidence import width
from provenbench.analysis.intervals import (
    ClockName,
    Estimate,
    Measured,
    paired_estimate,
    pairs_for_alarm,
    risk_shares,
    unpaired_estimate,
)
from provenbench.analysis.means import LARGE_GAP
from provenbench.measure.budget import DEFAULT_S, Budget
from provenbench.measure.draft import Draft
from provenbench.measure.engine import WARM_UP, Round
from provenbench.measure.pace import Pace
from provenbench.model.disturbance import least_disturbed, share_of
from provenbench.model.measurement import NOT_HELD
from provenbench.model.medians import medians_of
from provenbench.study.config import Processes
from provenbench.study.loading import Study

_log = logging.getLogger(__name__)
MOST_PAIRS = 5000
_WARM_UP_SHARE, _LEAST_SHARE = 0.5, 0.1
"""The shares of the protocol's `seconds` for which a warm-up samples, and a pair at least."""
_SEEKING_SHARE = 5
"""The multiple of `seconds` for which a process may go on, to meet a rare slow call."""
_SLOW_CALLS_RATIO = 1.15
_SUSPECTED_FACTOR = 5
"""A benchmark that looks worse gets this multiple of the pairs that an alarm needs. While it is
`inconclusive`, it also gets this multiple of the default budget. Among hundreds, noise alone would
make some look worse, and fail a check."""


def in_pairs(study: Study, *, stops_early: bool = True) -> Study:
    """Give a study's workloads the protocol of a comparison, whose records no sweep reuses."""
    workloads = {}
    for name, workload in study.workloads.items():
        protocol = workload.protocol | {"paired": stops_early}
        if stops_early:
            protocol["processes"] = {"min": Processes().min, "max": MOST_PAIRS}
        workloads[name] = replace(workload, protocol=protocol)
    return replace(study, workloads=workloads)


@dataclass(eq=False)
class Question:
    """One case on all the sides that have it."""

    sides: dict[Hashable, Draft]
    """The case on each side, by the side's name."""
    baseline: Draft | None
    rounds: int = 0
    """How many rounds the case has had, with the warm-up."""
    spent_s: float = 0.0
    last_s: float = 0.0
    next_look: float = 0.0
    """The round after which to look again. Looking after each of thousands would take longer."""
    difference: float = 0.0
    """The size of the smallest ratio so far, as a logarithm. A large ratio needs less precision."""
    can_alarm: bool = False
    """Whether the case has had the pairs that an alarm needs."""
    is_suspected: bool = False
    """Whether a candidate's time is estimated to be longer by more than the threshold."""
    is_confirmed: bool = False
    """Whether such a candidate has the verdict `worse` already."""

    @functools.cached_property
    def suite(self) -> str | None:
        """The name of the workload, if that is a suite."""
        workload = next(iter(self.sides.values())).workload
        return workload.name if workload.entry.suite else None

    @property
    def lot(self) -> Hashable:
        """A key that is equal for questions that share their rounds: the benchmarks of a suite."""
        return self.suite or self

    @classmethod
    def among(cls, cases: Sequence[Draft], *, warms_up: bool = True) -> "Question":
        """Ask which of some cases is fastest. The first case that passes is the baseline."""
        return cls(dict(enumerate(cases)), None, rounds=0 if warms_up else 1)

    @property
    def passing(self) -> list[Draft]:
        return [case for case in self.sides.values() if not case.failure]

    def compared(self) -> list[tuple[Draft, Draft]]:
        """List the baseline and the candidate of each ratio that will be shown."""
        passing = self.passing
        baseline = self.baseline or next(iter(passing), None)
        pairs = [(baseline, case) for case in passing if baseline in passing and case != baseline]
        if not self.baseline and len(passing) > 2:
            fastest, second, *_ = sorted(passing, key=_quickest_median)
            pairs.append((fastest, second))
        return pairs


def _quickest_median(case: Draft) -> float:
    return min(medians_of(process.samples)[0] for process in case.processes)


@dataclass
class UntilSettled:
    """Gives the next round to the unsettled question that has had the least time."""

    questions: Sequence[Question]
    budget: Budget
    threshold: float = verdict.THRESHOLD
    clock: ClockName | None = "wall"
    """None is the device's clock, where every side has a true time on it."""
    is_settled: Callable[[Estimate], bool] | None = None
    """The default is that the verdict at `threshold` is sure."""
    least_pairs: int = 1
    unhurried_pairs: int = 0
    """An unsettled case gets so many pairs even after the default budget is spent."""
    takes_turns: bool = True
    """Whether the processes of a Python workload's round are alive together."""
    _comparisons: int = 1
    """How many ratios share the risk of a false alarm."""

    def finished_by(self, case: Draft) -> Sequence[Draft]:
        return []  # the sides are recorded together, on the same rounds

    def rounds(self, cases: Sequence[Draft]) -> Iterator[Round]:
        """Raise Problem if the user's limit does not hold one pair of each case."""
        yield from self._first_pairs()
        self._comparisons = _comparisons_in(self.questions)
        waiting, budget = list(filter(self._is_open, self.questions)), self.budget
        self._announce(waiting)
        while waiting and not budget.has_cut_short:
            # Under a limit, no case gets extra pairs while another could not raise an alarm.
            question = min(waiting, key=lambda q: (budget.is_limit and q.can_alarm, q.spent_s))
            lot = [q for q in waiting if q.lot == question.lot] if question.suite else [question]
            if affordable := self._affordable(lot):
                yield from self._round(affordable)
            closed = {*lot} - {*filter(self._is_open, affordable)}
            waiting = [q for q in waiting if q not in closed]
        if budget.has_cut_short:
            _log.info("--seconds ran out during a pair, which is left out.")
        for question in self.questions:
            _keep_same_rounds(question.passing)

    def _affordable(self, lot: Sequence[Question]) -> list[Question]:
        """Choose the questions of a lot that get another pair, those most in need first."""
        chosen, left_s = [], self.budget.left_s
        for question in sorted(lot, key=lambda q: (q.can_alarm, not q.is_suspected)):
            if question.last_s <= left_s or self._outlasts_budget(question):
                chosen.append(question)
                left_s -= question.last_s
        return chosen

    def _outlasts_budget(self, question: Question) -> bool:
        """Tell whether a question gets another pair although the time is spent."""
        budget = self.budget
        if budget.is_limit:
            return False
        if not question.can_alarm or question.rounds <= self.unhurried_pairs:
            return True
        has_most = question.rounds > _SUSPECTED_FACTOR * pairs_for_alarm(self._comparisons)
        is_late = budget.spent_s > _SUSPECTED_FACTOR * budget.seconds
        has_enough = has_most and (is_late or question.is_confirmed)
        return bool(question.suite) and question.is_suspected and not has_enough

    def _first_pairs(self) -> Iterator[Round]:
        """Give each case its warm-up and one pair, in random order so that a few stand for all."""
        count, costs_s, budget = len(self.questions), list[float](), self.budget
        pairs = pairs_for_alarm(_comparisons_in(self.questions))
        lots = collections.defaultdict(list)
        for question in random.sample(self.questions, count):
            lots[question.lot].append(question)
        for lot in lots.values():
            while due := [
                q for q in lot if q.rounds < 2 and q.passing and not budget.has_cut_short
            ]:
                yield from self._round(due, trial=True)
            if budget.has_cut_short:
                warm_up_s = sum(question.spent_s for question in lot)
                least_s = max(warm_up_s + budget.last_s, 2 * (warm_up_s or budget.last_s))
                is_slowest = least_s / len(lot) > max(costs_s, default=0)
                costs_s += [least_s / len(lot)] * len(lot) if is_slowest else []
                budget.refuse(costs_s, count, pairs, is_known=bool(warm_up_s) or not is_slowest)
            costs_s += [question.spent_s for question in lot]
            if budget.is_too_short(costs_s, count):
                budget.refuse(costs_s, count, pairs, is_known=True)

    def _announce(self, waiting: Sequence[Question]) -> None:
        """Say so early if the pairs that an alarm needs will take long, or will not fit."""
        pairs, budget = pairs_for_alarm(self._comparisons), self.budget
        more_s = (pairs - 1) * sum(question.last_s for question in waiting)
        is_promised = pairs <= self.least_pairs  # the caller has asked for that many
        if (
            waiting
            and not is_promised
            and more_s > (budget.left_s if budget.is_limit else DEFAULT_S)
        ):
            _log.info(
                "An alarm on a time needs %d pairs of each case, which take about %d s%s.",
                pairs,
                math.ceil(budget.spent_s + more_s),
                "; --seconds allows fewer" if budget.is_limit else "",
            )

    def _round(self, lot: Sequence[Question], *, trial: bool = False) -> Iterator[Round]:
        """Give a pair to some questions of one lot. All have had the same number of rounds."""
        question, pace = lot[0], None
        cases = [case for question in lot for case in question.passing]
        if self.takes_turns and not question.suite:
            resolution = max(math.log1p(self.threshold), question.difference)
            seconds = cases[0].protocol["seconds"]
            seeking_s = _SEEKING_SHARE * seconds
            if question.rounds == WARM_UP:
                warm_up_s = _WARM_UP_SHARE * seconds
                pace = Pace(warm_up_s, warm_up_s, resolution, seeking_s=seeking_s)
            elif any(map(_has_rare_slow_calls, cases)):
                pace = Pace(seconds, seconds, resolution, seeking_s=seeking_s)
            else:
                pace = Pace(_LEAST_SHARE * seconds, seconds, resolution)
        else:
            random.shuffle(cases)
        yield Round(WARM_UP + question.rounds, cases, pace, self.budget.spending(trial=trial))
        if self.budget.has_cut_short:
            for case in cases:
                case.processes = [p for p in case.processes if p.round != question.rounds]
            return
        for question in lot:
            question.rounds, question.last_s = question.rounds + 1, self.budget.last_s / len(lot)
            question.spent_s += question.last_s

    def _is_open(self, question: Question) -> bool:
        """Look at a case's pairs so far, and tell whether more pairs are wanted."""
        pairs = question.rounds - 1
        if not question.passing or pairs >= question.passing[0].protocol["processes"]["max"]:
            return False
        if question.rounds <= question.next_look or pairs < self.least_pairs:
            return True
        question.next_look = 1.03 * question.rounds - 1
        clock = self.clock or ("device" if all(map(_has_device_time, question.passing)) else "wall")
        _keep_same_rounds(question.passing)
        compared = question.compared()
        estimates = [e for a, b in compared for e in self._estimates(a, b, clock)] or [None]
        question.difference = min((abs(e.log_ratio) for e in estimates if e), default=0)
        judged = [verdict.judge(e, "lower", self.threshold) for e in estimates if e]
        ratios = (ratio or 1 for each in judged for ratio in (each.ratio, each.of_means))
        question.is_suspected = any(
            verdict.is_estimated_worse(1, ratio, "lower", self.threshold) for ratio in ratios
        )
        question.is_confirmed = any(each.verdict == "worse" for each in judged)
        # Where other work takes nearly all of the time, no number of pairs gives an interval.
        has_most = pairs >= pairs_for_alarm(self._comparisons, disturbed=True)
        has_median = pairs >= question.passing[0].protocol["processes"]["min"]
        question.can_alarm = all(
            (has_most or math.isfinite(width(e.corrected))) if e else has_median for e in estimates
        )
        is_settled = self.is_settled or (lambda e: verdict.is_settled(e, self.threshold))
        return not (question.can_alarm and all(is_settled(e) for e in estimates if e))

    def _estimates(
        self, baseline: Draft, candidate: Draft, clock: ClockName
    ) -> Iterator[Estimate | None]:
        """Yield the estimate for each metric, or None where a result has no logarithm."""
        may_stop = not baseline.protocol.get("short_rounds")
        comparisons = self._comparisons * risk_shares(baseline.protocol)
        for name, rule in baseline.workload.metrics.items():
            a, b = (_measured(case, name, clock) for case in (baseline, candidate))
            counted = rule.measure == "instructions"
            estimate = paired_estimate(
                a, b, comparisons=comparisons, may_stop=may_stop, counted=counted
            )
            if not (estimate or may_stop) and all(min(s.medians, default=0) > 0 for s in (a, b)):
                estimate = unpaired_estimate(a, b, comparisons=comparisons)  # as the table will
            yield estimate


def _measured(case: Draft, metric: str, clock: ClockName) -> Measured:
    """Describe a metric of a case as its record and its row would, if measuring stopped now."""
    kept = case.kept()
    is_paired = case.protocol.get("paired")  # `Point.measured` gives such a record no row medians
    medians = () if is_paired else Measured(kept, None, metric, clock, steady=True).medians
    is_steady = case.workload.metrics[metric].is_steady
    is_disturbed = not is_steady and any(process.disturbed for process in kept)
    return Measured(case.processes, case.warmup, metric, clock, is_steady, medians, is_disturbed)


def _has_device_time(case: Draft) -> bool:
    is_held = case.about.get("details", {}).get("device_clock") != NOT_HELD
    return is_held and all(process.device_ms for process in case.processes)


def _has_rare_slow_calls(case: Draft) -> bool:
    """Tell whether the warm-up met a cost that a short process might never reach."""
    if not case.warmup:
        return False
    times = next(iter(case.warmup.samples.values()))
    is_in_samples = statistics.fmean(times) > _SLOW_CALLS_RATIO * statistics.median(times)
    return is_in_samples or math.log(case.warmup.mean_over_median or 1) > LARGE_GAP


def _keep_same_rounds(cases: Sequence[Draft]) -> None:
    """Base every side's result on the same rounds, so that the results agree with their ratios."""
    losses: dict[int | None, tuple[bool, float]] = collections.defaultdict(lambda: (False, 0.0))
    for process in (process for case in cases for process in case.processes):
        loss = process.disturbed, share_of(process.lost)
        losses[process.round] = max(losses[process.round], loss)
    least = max((case.least_kept for case in cases), default=0)
    kept = least_disturbed([*losses], least, losses.__getitem__)
    is_spoilt = 2 * sum(losses[number][0] for number in kept) >= len(kept)
    # Each side may have enough undisturbed processes, though in different rounds.
    has_better = is_spoilt and all(2 * len(case.undisturbed) > least for case in cases)
    for case in cases:
        case.kept_rounds = None if has_better else set(kept)


def _comparisons_in(questions: Sequence[Question]) -> int:
    """Count the ratios as `compare` will: for each candidate, those of the one that has most.

    A case's parts, and the total that it adds to, are known only after its warm-up.
    """
    ratios: dict[Hashable, float] = collections.defaultdict(float)
    for question in questions:
        for name, case in list(question.sides.items())[1:]:
            total = case.about.get("total")
            ratios[name] += len(case.warmup.samples) if case.warmup else 1
            ratios[name] += 1 / total[1] if total else 0
    return max(1, len(ratios) * round(max(ratios.values(), default=0)))
