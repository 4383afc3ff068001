"""KernelBench's `fast_p`: the share of problems that a candidate passes, over p times as fast."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.compare.side_by_side import deciding_clock
from provenbench.analysis.points import Point, grouped, points_of
from provenbench.analysis.verdict import Ratio, judge
from provenbench.model.judging import BASELINES, CANDIDATE_AXIS, PROBLEM_AXIS, REFERENCE
from provenbench.records.evidence import Entry, Line
from provenbench.study.cases import case_name

SPEED_UPS = 1, 2


@dataclass(frozen=True)
class Score:
    """A candidate's results on the problems whose baseline passed."""

    candidate: str
    baseline: str
    ratios: Sequence[Ratio | None]
    """Its time over the baseline's, or None where it did not pass."""
    unjudged: int
    """How many other problems there are."""
    place: str = ""

    def shares(self, p: float) -> tuple[float, float, float]:
        """Return `fast_p`, then with each ratio at its interval's worse end, and its better."""
        passed = [ratio for ratio in self.ratios if ratio and ratio.ratio]
        ends = [(r.ratio or 0, r.ci_high or float("inf"), r.ci_low or 0) for r in passed]
        found, low, high = (sum(own[at] * p < 1 for own in ends) for at in range(3))
        return found / len(self.ratios), low / len(self.ratios), high / len(self.ratios)

    @property
    def sentence(self) -> str:
        scores = [f"fast_0 {sum(map(bool, self.ratios)) / len(self.ratios):.0%}"]
        for p in SPEED_UPS:
            found, low, high = self.shares(p)
            scores.append(f"fast_{p} {found:.0%} ({low:.0%}–{high:.0%})")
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

    for place, own in grouped((p for p in points if PROBLEM_AXIS in p.row.axes), setting).items():
        results = {
            candidate: {point.row.axes[PROBLEM_AXIS]: point for point in theirs}
            for candidate, theirs in grouped(own, lambda p: str(p.row.axes[CANDIDATE_AXIS])).items()
        }
        for candidate, baseline in comparisons(results):
            theirs = results[candidate]
            bases = {n: p for n, p in results[baseline].items() if p.median and n in theirs}
            if ratios := [_ratio(base, theirs[name]) for name, base in bases.items()]:
                yield Score(candidate, baseline, ratios, len(theirs) - len(bases), f"{place}: ")


def comparisons(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pair each candidate with each baseline that is among the names."""
    names = list(names)
    baselines = [name for name in BASELINES if name in names]
    return [(n, base) for n in names for base in baselines if n not in (base, REFERENCE)]


def _ratio(baseline: Point, candidate: Point) -> Ratio | None:
    if not candidate.median:
        return None
    if deciding_clock([baseline.row, candidate.row]) == "device":
        baseline, candidate = baseline.on_device_clock(), candidate.on_device_clock()
    return judge(estimate_between(baseline, candidate), baseline.row.better)
