"""Speed-up and efficiency along the axis of a scaling study, and where scaling stops paying."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.summary import ScalingCells
from provenbench.analysis.verdict import Ratio, judge
from provenbench.model.axes import Value
from provenbench.model.job import STEADY_METHODS
from provenbench.records.record import key_of_values
from provenbench.study.scaling import SeriesRule, count_in, speed_kind

GAIN_PER_DOUBLING = 1.25
"""More threads or ranks pay if each doubling of their count gives at least this speed-up."""
_MAX_WORK_MISMATCH = 1.25
"""In weak scaling, stated work per thread or rank may differ from the baseline's by this factor."""


class Limit(NamedTuple):
    """The count of a series past which no measured count pays."""

    at: float
    gains: dict[float, Ratio]
    """The speed-up of each larger count over this count."""
    may_be_earlier: bool
    """Whether the intervals leave open that the step up to this count did not pay either."""


@dataclass(frozen=True, eq=False)
class Curve:
    """The results of one series: one metric of a workload on one target, at several counts."""

    rule: SeriesRule
    points: dict[float, Point]
    """By count, in rising order. Failed cases are among them."""

    @property
    def example(self) -> Point:
        return next(iter(self.points.values()))

    @property
    def baseline(self) -> Point | None:
        """The baseline's result, unless that case failed or has not been measured."""
        point = self.points.get(self.rule.baseline)
        return point if point and point.cost else None

    def over(self, count: float) -> "Curve":
        """Return the same results with another count as their baseline."""
        return replace(self, rule=replace(self.rule, baseline=count))

    def at(self, count: float) -> str:
        """Name a count: `threads=4`."""
        return f"{self.rule.axis}={count:.15g}"

    def cells(self, count: float) -> ScalingCells:
        """Return the speed-up and efficiency at a count, with their 95% intervals."""
        speed_up, ideal = self.speed_up(self.rule.baseline, count), count / self.rule.baseline
        return ScalingCells(*speed_up[:3], *_multiplied(speed_up, 1 / ideal)[:3])

    def speed_up(self, start: float, end: float, comparisons: int = 1) -> Ratio:
        """Estimate how many times as much work gets done in a given time at `end` as at `start`.

        The ratio is empty if a count has no result, or if the two results are not comparable.
        """
        a, b = self.points.get(start), self.points.get(end)
        if not (a and b and self._are_comparable(a, b, end / start)):
            return Ratio()
        if start == end:
            return Ratio(1.0, 1.0, 1.0, "same")
        ratio = judge(estimate_between(a, b, comparisons), a.row.better).as_speed_up(a.row.better)
        # A rate includes the growth of the work already, and a time does not.
        if self.rule.kind == "strong" or a.row.better == "higher":
            return ratio
        # Some programs enlarge their problem by themselves. One that gets quicker did not.
        least_gain = (ratio.ci_low or 0) if end > start else 1 / (ratio.ci_high or math.inf)
        if least_gain > _MAX_WORK_MISMATCH and not (self.rule.sizes or _stated_work(a)):
            return Ratio()
        return _multiplied(ratio, end / start)

    def _are_comparable(self, a: Point, b: Point, growth: float) -> bool:
        if not (a.cost and b.cost) or min(*a.measured.medians, *b.measured.medians) <= 0:
            return False
        if self.rule.kind == "strong":
            return a.kind == b.kind
        work_a, work_b = _stated_work(a), _stated_work(b)
        excess = work_b / work_a / growth if work_a and work_b else 1
        return a.metric == b.metric and max(excess, 1 / excess) <= _MAX_WORK_MISMATCH

    @property
    def counts_within_cores(self) -> list[float]:
        """The counts that have a result, and that had a core for each thread or rank."""
        return [
            n for n, point in self.points.items() if point.cost and not point.row.oversubscribed
        ]

    @functools.cached_property
    def limit(self) -> Limit | None:
        """The least count over which every larger count surely gains too little, if any."""
        counts = self.counts_within_cores
        steps = len(counts) - 1  # the limit could lie before any step, so the steps share the risk
        for index, start in enumerate(counts[:-1]):
            gains = {}
            for end in counts[index + 1 :]:
                gain = gains[end] = self.speed_up(start, end, steps)
                if gain.of_means or (gain.ci_high or math.inf) >= _paying_gain(start, end):
                    break
            else:
                earlier = counts[max(index - 1, 0)]
                least_gain = self.speed_up(earlier, start, steps).ci_low or 0
                return Limit(start, gains, least_gain < _paying_gain(earlier, start))
        return None


def _stated_work(point: Point) -> float | None:
    about = point.record.about
    return about.get("flops") or about.get("operations") or about.get("bytes")


def _paying_gain(start: float, end: float) -> float:
    return float(GAIN_PER_DOUBLING ** math.log2(end / start))


def _multiplied(ratio: Ratio, factor: float) -> Ratio:
    value, low, high, of_means = (end and end * factor for end in (*ratio[:3], ratio.of_means))
    return Ratio(value, low, high, ratio.verdict, of_means)


def curves_of(points: Iterable[Point]) -> list[Curve]:
    """Group the results of scaling studies into series. Only times and rates make a series."""
    placed = (
        (rule, count, point)
        for point in points
        if (rule := point.entry.scaling)
        and (count := count_in(point.row.axes, rule.axis))
        and _measures_speed(point, rule)
    )

    def series(item: tuple[SeriesRule, float, Point]) -> tuple[object, ...]:
        rule, _, point = item
        row = point.row
        return rule, row.workload, row.target, row.metric, key_of_values(fixed_axes(point))

    return [
        Curve(group[0][0], {n: point for _, n, point in sorted(group, key=lambda item: item[1])})
        for group in grouped(placed, series).values()
    ]


def fixed_axes(point: Point) -> dict[str, Value]:
    """Return the axes that stay the same along a result's series."""
    rule = point.entry.scaling
    along = (rule.axis, *rule.sizes) if rule else ()
    return {axis: value for axis, value in point.row.axes.items() if axis not in along}


def _measures_speed(point: Point, rule: SeriesRule) -> bool:
    metric = point.metric
    is_elapsed = metric.method not in STEADY_METHODS and not point.repeats_others
    return is_elapsed and bool(speed_kind(metric.unit, metric.better, rule.kind))
