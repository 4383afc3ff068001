"""Compares the sides of one `time`, `bench` or `judge`, and scores candidates over problems."""

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from provenbench.analysis.compare.apart import NOT_TOGETHER, are_together, how_to_pair
from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.intervals import ClockName, risk_shares
from provenbench.analysis.points import Point, grouped, points_of, stored_points
from provenbench.analysis.summary import Row
from provenbench.analysis.verdict import Ratio, judge
from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import BASELINES, CANDIDATE_AXIS, PROBLEM_AXIS, REFERENCE
from provenbench.model.measurement import NOT_HELD
from provenbench.records.evidence import Entry, Line
from provenbench.records.record import Record
from provenbench.study.cases import case_name

SPEED_UPS = 1, 2
RatiosByBaseline = Mapping[str, Mapping[str, Ratio | None]]
"""For each baseline that passed a problem, each candidate's time over the baseline's."""


def deciding_clock(rows: Sequence[Row]) -> ClockName:
    """Choose the device's clock if every row has a true time on it."""
    is_true = (row.device_median and row.details.get("device_clock") != NOT_HELD for row in rows)
    return "device" if rows and all(is_true) else "wall"


def name_of(side: Point) -> str:
    return side.record.about["side"]["name"]


def current_points(records: Iterable[Record]) -> list[Point]:
    return stored_points(Entry(record, record.target, "current") for record in records)


class SideBySide:
    """The comparison follows from the records alone, so a report repeats what a command said."""

    def __init__(self, records: Iterable[Record], points: Sequence[Point] = ()) -> None:
        """`points` are those of the records, if they have been worked out already."""
        ordered = sorted(records, key=lambda record: record.about["side"]["position"])
        self.sides = list(points) or current_points(ordered)
        self.passed = [side for side in self.sides if side.row.median is not None]
        asked = ordered[0].about["side"]
        self.clock = asked["clock"] or deciding_clock([side.row for side in self.passed])
        self.withheld = asked.get("withheld")
        """Why there is no ratio and no verdict, although several sides have times."""
        self.is_judged = "problem" in ordered[0].conditions
        self._on_clock = {
            side: side.on_device_clock() if self.clock == "device" else side for side in self.sides
        }

    @classmethod
    def for_each(cls, tables: Sequence[Sequence[Record]]) -> list["SideBySide"]:
        """Compare many tables' sides, each given in order. One summary of all is far quicker."""
        points = iter(current_points([record for records in tables for record in records]))
        return [cls(records, [next(points) for _ in records]) for records in tables]

    def time_of(self, side: Point) -> float | None:
        """Return a side's median on the clock that decides."""
        return self._on_clock[side].row.median

    def ratio(self, baseline: Point, side: Point) -> Ratio | None:
        """Return a side's time over a baseline's, or None if the side did not pass."""
        if side not in self.passed:
            return None
        if self.withheld or not (self.time_of(baseline) and self.time_of(side)):
            return Ratio()
        if side is baseline:
            return Ratio(1.0, 1.0, 1.0, "same")
        a, b = self._on_clock[baseline], self._on_clock[side]
        comparisons = (len(self.passed) - 1) * risk_shares(
            cast(ResolvedProtocol, a.record.protocol)
        )
        return judge(estimate_between(a, b, comparisons), "lower")

    @functools.cached_property
    def ratios(self) -> list[Ratio | None]:
        """Each side over the first that passed. No candidate takes the place of a reference."""
        if not self.passed or (self.is_judged and name_of(self.passed[0]) != REFERENCE):
            return [None] * len(self.sides)
        return [self.ratio(self.passed[0], side) for side in self.sides]

    @functools.cached_property
    def fastest(self) -> list[Point]:
        """The sides that can be compared: the fastest, its closest rival, and the rest."""
        timed = [] if self.withheld else filter(self.time_of, self.passed)
        order = sorted(timed, key=lambda side: self.time_of(side) or 0)
        # The closest rival is the next fastest, unless the means put another in doubt.
        rivals = sorted(order[1:], key=lambda s: not (self.ratio(order[0], s) or Ratio()).of_means)
        return order[:1] + rivals

    @functools.cached_property
    def to_baselines(self) -> dict[str, dict[str, Ratio | None]]:
        """For each of the judge's baselines that passed, every side's time over its time."""
        return {
            name_of(baseline): {name_of(side): self.ratio(baseline, side) for side in self.sides}
            for baseline in self.passed
            if name_of(baseline) in BASELINES
        }

    @property
    def differs_from_a_baseline(self) -> bool:
        ratios = (ratio for by_name in self.to_baselines.values() for ratio in by_name.values())
        return any(ratio and ratio.verdict in ("better", "worse") for ratio in ratios)


@dataclass(frozen=True)
class Score:
    """KernelBench's `fast_p`: the share of problems a candidate passes, over p times as fast."""

    candidate: str
    baseline: str
    ratios: Sequence[Ratio | None]
    """For each problem whose baseline passed, its time over that, or None if it did not pass."""
    unjudged: int
    """How many more problems it tried, whose baseline did not pass."""
    place: str = ""
    apart: Sequence[tuple[Point, Point]] = ()
    """The baseline's and the candidate's results, where they were not measured together."""

    def shares(self, p: float) -> tuple[float, float, float]:
        """Return `fast_p` by the ratios, by their intervals' worse ends, and by the better ends."""
        passed = filter(None, self.ratios)
        ends = [(r.ratio, r.ci_high or math.inf, r.ci_low or 0) for r in passed if r.ratio]
        share, low, high = (sum(end[at] * p < 1 for end in ends) for at in range(3))
        return share / len(self.ratios), low / len(self.ratios), high / len(self.ratios)

    @property
    def sentence(self) -> str:
        scores = [f"fast_0 {sum(map(bool, self.ratios)) / len(self.ratios):.0%}"]
        for p in SPEED_UPS:
            share, low, high = self.shares(p)
            scores.append(f"fast_{p} {share:.0%} ({low:.0%}–{high:.0%})")
        rest = f" {self.unjudged} more had no baseline." if self.unjudged else ""
        if self.apart:
            remedy = how_to_pair(self.apart, CANDIDATE_AXIS)
            rest += f" In {len(self.apart)} of them, the two were {NOT_TOGETHER}. {remedy}".rstrip()
        return (
            f"{self.place}`{self.candidate}` against `{self.baseline}` on {len(self.ratios)} "
            f"problems: {', '.join(scores)}.{rest}"
        )


def scores_of(lines: Iterable[Line]) -> Iterator[Score]:
    """Score the candidates of a study's folders of problems, against each baseline that it has."""
    entries = (line for line in lines if isinstance(line, Entry) and line.evidence == "current")
    points = points_of(e for e in entries if "problem" in e.record.conditions)

    def setting(point: Point) -> str:
        rest = {a: v for a, v in point.row.axes.items() if a not in (PROBLEM_AXIS, CANDIDATE_AXIS)}
        return " ".join(filter(None, (point.row.workload, case_name(rest), "on", point.row.target)))

    of_problems = (point for point in points if PROBLEM_AXIS in point.row.axes)
    for place, results in grouped(of_problems, setting).items():
        problems = grouped(results, lambda point: point.row.axes[PROBLEM_AXIS]).values()
        ratios = list(map(_ratios_by_baseline, problems))
        pairs = (pair for problem in problems for pair in itertools.permutations(problem, 2))
        apart = [(a, b) for a, b in pairs if a.median and b.median and not are_together(a, b)]
        by_names = grouped(apart, lambda pair: tuple(map(_candidate, pair)))
        tried = collections.Counter(map(_candidate, results))
        for score in scores_among(tried, ratios, f"{place}: "):
            yield replace(score, apart=by_names.get((score.baseline, score.candidate), ()))


def scores_among(
    tried: Mapping[str, int], problems: Sequence[RatiosByBaseline], place: str = ""
) -> Iterator[Score]:
    """Score each candidate against each baseline. `tried` counts each candidate's problems."""
    for candidate, baseline in itertools.product(tried, BASELINES):
        against = (problem.get(baseline, {}) for problem in problems)
        ratios = [by_name[candidate] for by_name in against if candidate in by_name]
        if ratios and candidate not in (baseline, REFERENCE):
            yield Score(candidate, baseline, ratios, tried[candidate] - len(ratios), place)


def _ratios_by_baseline(problem: list[Point]) -> RatiosByBaseline:
    baselines = (point for point in problem if _candidate(point) in BASELINES and point.median)
    return {_candidate(a): {_candidate(b): _ratio(a, b) for b in problem} for a in baselines}


def _candidate(point: Point) -> str:
    return str(point.row.axes[CANDIDATE_AXIS])


def _ratio(baseline: Point, candidate: Point) -> Ratio | None:
    if not candidate.median:
        return None
    if deciding_clock([baseline.row, candidate.row]) == "device":
        baseline, candidate = baseline.on_device_clock(), candidate.on_device_clock()
    return judge(estimate_between(baseline, candidate), baseline.row.better)
