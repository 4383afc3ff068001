"""Ranks an axis's values, or the targets, by their speed-ups, and checks published speed-ups."""

import collections
import functools
import math
import re
import statistics
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from provenbench.analysis.compare.apart import are_together
from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.confidence import width
from provenbench.analysis.intervals import mean_estimate, quotient_estimate
from provenbench.analysis.points import Point, case_without, grouped, stated_axes
from provenbench.analysis.verdict import Ratio, judge
from provenbench.model.axes import as_text
from provenbench.model.judging import CANDIDATE_AXIS, REFERENCE
from provenbench.model.suites import BENCHMARK_AXIS
from provenbench.records.record import FAILURES, key_of_values
from provenbench.study.cases import COMPARATOR_AXIS

TARGET = "target"
"""The `axis` of a ranking that compares targets."""
_WAYS = re.compile(
    rf"{COMPARATOR_AXIS}|{CANDIDATE_AXIS}|impl|variant|kernel|method|algo(rithm)?|backend|path"
    "|lib(rary)?|tool|version|compiler",
    re.IGNORECASE,
)
"""The usual names of axes whose values are ways to do one job."""
_JOBS = re.compile(
    "shape|size|problem|image|file|input|data(set)?|case|name|test|harness|routine|suite|panel",
    re.IGNORECASE,
)
"""The usual names of axes whose values are different jobs."""

CaseName = tuple[str, str, str]
"""A workload, a metric, and a case's name without the compared axis."""
Outcome = Literal[
    "held", "held in direction only", "did not hold", "inconclusive", "not measured", "no claim"
]


class CaseSpeedUp(NamedTuple):
    case: CaseName
    baseline: Point
    point: Point
    ratio: Ratio


@dataclass(frozen=True)
class SpeedUps:
    """How many times better a comparator is than a baseline, on the cases that both have."""

    comparator: str
    baseline: str
    each: list[CaseSpeedUp]
    mean: Ratio
    averaged: int
    """How many cases the mean is of: those with an interval, or none if under half have one."""

    @property
    def verdicts(self) -> collections.Counter[str]:
        return collections.Counter(case.ratio.verdict for case in self.each)

    @property
    def with_intervals(self) -> set[CaseName]:
        return {case.case for case in self.each if case.ratio.ci_low}

    @property
    def apart(self) -> list[CaseSpeedUp]:
        """The cases whose two sides were not measured together."""
        return [case for case in self.each if not are_together(case.baseline, case.point)]

    def reversed(self) -> "SpeedUps":
        each = [CaseSpeedUp(c.case, c.point, c.baseline, c.ratio.reversed()) for c in self.each]
        return SpeedUps(self.baseline, self.comparator, each, self.mean.reversed(), self.averaged)


@dataclass(frozen=True, eq=False)
class Ranking:
    """Comparators on cases of one metric and evidence class, each of equal method and work."""

    axis: str
    cases: list[dict[str, Point]]
    """Each case's results, by comparator."""
    measured: Sequence[str]
    """Every comparator that has a result, even if it shares no case with another."""
    failures: Mapping[str, Sequence[Point]]
    """The failed cases of each comparator that has any. Such a comparator cannot be the best."""
    chosen_baseline: str | None = None
    _judged: dict[tuple[str, str], SpeedUps] = field(default_factory=dict)

    @functools.cached_property
    def examples(self) -> dict[str, Point]:
        """A result of each comparator, in the order of their first appearance."""
        return {name: point for case in self.cases for name, point in case.items()}

    @property
    def example(self) -> Point:
        return next(iter(self.cases[0].values()))

    @property
    def workloads(self) -> list[str]:
        return list(dict.fromkeys(p.row.workload for case in self.cases for p in case.values()))

    @property
    def target(self) -> str | None:
        """The target on which the axis is compared, or None if targets are compared."""
        return None if self.axis == TARGET else run_of(self.example)

    @functools.cached_property
    def baseline(self) -> str:
        """The user's choice, or a problem's reference, or the first that has most cases."""
        counts = collections.Counter(name for case in self.cases for name in case)
        named = (name for name in (self.chosen_baseline, REFERENCE) if name in counts)
        return next(named, None) or max(counts, key=counts.__getitem__)

    def over(self, baseline: str) -> list[SpeedUps]:
        """Return the speed-ups of every other comparator that shares a case with a baseline."""
        others = [name for name in self.examples if name != baseline]
        for name in others:
            if (name, baseline) not in self._judged:
                self._judged[name, baseline] = speed_ups = self._speed_ups(name, baseline)
                self._judged[baseline, name] = speed_ups.reversed()
        return [speed_ups for name in others if (speed_ups := self._judged[name, baseline]).each]

    def between(self, comparator: str, baseline: str) -> SpeedUps | None:
        """Return one comparator's speed-ups over a baseline, if the two share a case."""
        rivals = self.over(baseline) if baseline in self.examples else []
        return next((speed_ups for speed_ups in rivals if speed_ups.comparator == comparator), None)

    def lead(self) -> SpeedUps:
        """Compare the best comparator with the closest rival, preferring one that is not beaten.

        Comparators that failed a case are left out, unless no comparison would remain.
        """
        if self.failures.keys() & self.examples.keys():
            passing = ({n: p for n, p in c.items() if n not in self.failures} for c in self.cases)
            if cases := [case for case in passing if len(case) > 1]:
                return replace(self, cases=cases, _judged={}).lead()
        means = {self.baseline: 1.0}
        for speed_ups in self.over(self.baseline):
            ratios = (case.ratio.ratio or 1 for case in speed_ups.each)
            means[speed_ups.comparator] = statistics.geometric_mean(ratios)
        leads = [speed_ups.reversed() for speed_ups in self.over(max(means, key=means.__getitem__))]
        return min(leads, key=lambda lead: (lead.mean.verdict == "better", lead.mean.ratio or 0))

    def reproduced_in(self, here: "Ranking | None") -> Iterator["Reproduced"]:
        """Check each published comparator against the baseline, and the best against the next."""
        claims, lead = self.over(self.baseline), self.lead()
        if self.baseline not in (lead.comparator, lead.baseline):
            claims = [*claims, lead]
        for then in claims:
            now = here.between(then.comparator, then.baseline) if here else None
            ratios = {case.case: case.ratio for case in now.each} if now else {}
            names = self, then.comparator, then.baseline
            for case in then.each:
                yield Reproduced(*names, case.case, case.ratio, ratios.get(case.case, Ratio()))
            if then.averaged > 1:
                # A mean of other cases says nothing about the published one.
                is_whole = now and now.with_intervals == then.with_intervals
                yield Reproduced(*names, None, then.mean, now.mean if now and is_whole else Ratio())

    def _speed_ups(self, comparator: str, baseline: str) -> SpeedUps:
        shared = [case for case in self.cases if baseline in case and comparator in case]
        better, each, bounded = self.example.row.better, [], []
        for a, b in ((case[baseline], case[comparator]) for case in shared):
            estimate = estimate_between(a, b, len(shared))
            speed_up = judge(estimate, better).as_speed_up(better)
            each.append(CaseSpeedUp(_case_name(b, self.axis), a, b, speed_up))
            if math.isfinite(width(estimate.interval_95)):
                bounded.append(estimate)
        mean = Ratio(verdict="inconclusive")
        if 2 * len(bounded) < len(each):  # their mean would not stand for the cases
            bounded = []
        if len(each) == 1:
            mean = each[0].ratio
        elif bounded:
            mean = judge(mean_estimate(bounded), better).as_speed_up(better)
        return SpeedUps(comparator, baseline, each, mean, len(bounded))


def run_of(point: Point) -> str:
    """Name a result's target, with its label if it is one of several earlier repeats."""
    row = point.row
    return f"{row.target} @{row.label}" if row.label and row.evidence != "current" else row.target


def compared_axes(points: Sequence[Point]) -> list[str]:
    """Find the axes of one workload whose values are ways to do one job.

    An axis of another name counts only where there is nothing else to compare.
    """
    values = collections.defaultdict(set)
    for point in points:
        for axis, value in stated_axes(point.row).items():
            values[axis].add(value)
    if any("suite" in point.record.conditions for point in points):
        values.pop(BENCHMARK_AXIS, None)
    varying = [axis for axis, seen in values.items() if len(seen) > 1]
    commits = {point.row.revision.axis for point in points if point.row.revision}
    known = [axis for axis in varying if axis in commits or _WAYS.fullmatch(axis)]
    if known or len({run_of(point) for point in points if point.cost}) > 1:
        return sorted(known, key=lambda axis: (axis not in commits, axis != COMPARATOR_AXIS))
    texts = (a for a in varying if not any(type(v) in (int, float) for v in values[a]))
    jobs = [point for point in points if not point.ceiling]
    return [a for a in texts if not _JOBS.fullmatch(a) and any(rankings_along(a, jobs))][-1:]


def rankings_along(
    axis: str, points: Iterable[Point], baseline: str | None = None
) -> Iterator[Ranking]:
    """Rank an axis's values on each target, or the targets, for each metric and evidence class."""
    having = [point for point in points if axis == TARGET or axis in point.row.axes]
    ranked = [point for point in having if point.cost and not point.repeats_others]
    failed = {(p.row.target, p.row.id): p for p in having if p.row.status in FAILURES}.values()
    if axis == TARGET:
        ranked = [point for point in ranked if point.ran_on_its_target]

    def name(point: Point) -> str:
        return run_of(point) if axis == TARGET else as_text(point.row.axes[axis])

    def by_name(case: list[Point]) -> dict[str, Point]:
        """Map comparators to a case's results. A comparator with several results is left out."""
        return {n: points[0] for n, points in grouped(case, name).items() if len(points) == 1}

    def place(point: Point) -> Hashable:
        return point.row.evidence, "" if axis == TARGET else run_of(point)

    def question(point: Point) -> Hashable:
        if axis == TARGET:
            return point.case, point.kind
        rest = key_of_values(point.record.values, without=axis)
        return point.row.workload, point.row.metric, point.kind, rest

    def failures_beside(example: Point, comparators: Sequence[str]) -> Iterator[Point]:
        """Yield the failures that count against the comparators at the example's place.

        A wrong answer counts on every current target. A crash or time-out may be one target's
        doing, and one that every comparator has in a case says nothing about any of them.
        """
        here = [point for point in failed if place(point) == place(example)]
        for case in grouped(here, lambda point: _case_name(point, axis)).values():
            is_common = set(comparators) <= set(map(name, case))
            yield from (point for point in case if point.row.status == "wrong" or not is_common)
        for point in failed:
            is_current = point.row.evidence == example.row.evidence == "current"
            if is_current and point.row.status == "wrong" and place(point) != place(example):
                yield point

    for of_one_metric in grouped(ranked, lambda point: point.quantity).values():
        for pool in grouped(of_one_metric, place).values():
            cases = map(by_name, grouped(pool, question).values())
            if compared := [case for case in cases if len(case) > 1]:
                measured = list(dict.fromkeys(map(name, pool)))
                failures = grouped(failures_beside(pool[0], measured), name)
                yield Ranking(axis, compared, measured, failures, baseline)


def _case_name(point: Point, axis: str) -> CaseName:
    row = point.row
    return row.workload, row.metric, row.case if axis == TARGET else case_without(row, axis)


class Reproduced(NamedTuple):
    """One published speed-up, and the same one here. Times cannot be expected to agree."""

    ranking: Ranking
    """The published ranking."""
    comparator: str
    baseline: str
    case: CaseName | None
    """None for the mean of the cases."""
    published: Ratio
    here: Ratio

    @property
    def outcome(self) -> Outcome:
        """Whether the published verdict held here, and with a speed-up of the same size."""
        then, now = self.published, self.here
        if not now.ratio:
            return "not measured"
        if then.verdict == "inconclusive" or not then.ratio:
            return "no claim"
        intervals = [(ratio.ci_low or 0, ratio.ci_high or math.inf) for ratio in (then, now)]
        change = quotient_estimate(then.ratio, intervals[0], now.ratio, intervals[1])
        is_apart = judge(change, "higher").verdict in ("better", "worse")
        if now.verdict == then.verdict:
            return "held in direction only" if is_apart and now.verdict != "same" else "held"
        return "did not hold" if is_apart else "inconclusive"
