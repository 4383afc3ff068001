"""KernelBench's `fast_p`: the share of problems that a candidate passes, over p times as fast."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.compare.side_by_side import deciding_clock
from provenbench.analysis.points import Point, grouped, points_of
from provenbench.analysis.verdict import Ratio, judge
from provenbench.model.judging import BASELINES, CANDIDATE_AXIS, PROBLEM_AXIS, REFERENCE
from provenbench.records.evidence import Entry, Line
from provenbench.study.cases import case_name

SPEED_UPS = 1, 2
RatiosByBaseline = Mapping[str, Mapping[str, Ratio | None]]
"""For each baseline that passed a problem, each candidate's time over the baseline's."""


@dataclass(frozen=True)
class Score:
    """A candidate's results on the problems whose baseline passed."""

    candidate: str
    baseline: str
    ratios: Sequence[Ratio | None]
    """Its time over the baseline's, or None where it did not pass."""
    unjudged: int
    """How many more problems it tried, whose baseline did not pass."""
    place: str = ""

    def shares(self, p: float) -> tuple[float, float, float]:
        """Return `fast_p` by the ratios, by their intervals' worse ends, and by the better ends."""
        ends = [
            (r.ratio, r.ci_high or math.inf, r.ci_low or 0) for r in self.ratios if r and r.ratio
        ]
        share, low, high = (sum(end[at] * p < 1 for end in ends) for at in range(3))
        return share / len(self.ratios), low / len(self.ratios), high / len(self.ratios)

    @property
    def sentence(self) -> str:
        scores = [f"fast_0 {sum(map(bool, self.ratios)) / len(self.ratios):.0%}"]
        for p in SPEED_UPS:
            share, low, high = self.shares(p)
            scores.append(f"fast_{p} {share:.0%} ({low:.0%}–{high:.0%})")
        rest = f" {self.unjudged} more had no baseline." if self.unjudged else ""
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

    for place, results in grouped(
        (p for p in points if PROBLEM_AXIS in p.row.axes), setting
    ).items():
        problems = grouped(results, lambda point: point.row.axes[PROBLEM_AXIS]).values()
        ratios = [
            {
                _name(a): {_name(b): _ratio(a, b) for b in problem}
                for a in problem
                if _name(a) in BASELINES and a.median
            }
            for problem in problems
        ]
        yield from scores_among(collections.Counter(map(_name, results)), ratios, f"{place}: ")


def scores_among(
    tried: Mapping[str, int], problems: Sequence[RatiosByBaseline], place: str = ""
) -> Iterator[Score]:
    """Score each candidate against each baseline. `tried` counts each candidate's problems."""
    for candidate, baseline in itertools.product(tried, BASELINES):
        against = (problem.get(baseline, {}) for problem in problems)
        ratios = [by_name[candidate] for by_name in against if candidate in by_name]
        if ratios and candidate not in (baseline, REFERENCE):
            yield Score(candidate, baseline, ratios, tried[candidate] - len(ratios), place)


def _name(point: Point) -> str:
    return str(point.row.axes[CANDIDATE_AXIS])


def _ratio(baseline: Point, candidate: Point) -> Ratio | None:
    if not candidate.median:
        return None
    if deciding_clock([baseline.row, candidate.row]) == "device":
        baseline, candidate = baseline.on_device_clock(), candidate.on_device_clock()
    return judge(estimate_between(baseline, candidate), baseline.row.better)
