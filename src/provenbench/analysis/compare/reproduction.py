"""Checks published speed-ups against those on this machine. Times cannot be expected to agree."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from provenbench.analysis.compare.rankings import CaseName, Ranking, SpeedUps
from provenbench.analysis.intervals import quotient_estimate
from provenbench.analysis.verdict import Ratio, judge

Outcome = Literal[
    "held", "held in direction only", "did not hold", "inconclusive", "not measured", "no claim"
]


class Reproduced(NamedTuple):
    """One published speed-up, and the same one here."""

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


def reproduced(published: Ranking, here: Ranking | None) -> Iterator[Reproduced]:
    """Check each comparator against the baseline, and the best against the next."""
    claims, lead = published.over(published.baseline), published.lead()
    if published.baseline not in (lead.comparator, lead.baseline):
        claims = [*claims, lead]
    for then in claims:
        over = here.over(then.baseline) if here and then.baseline in here.examples else []
        now = next(
            (speed_ups for speed_ups in over if speed_ups.comparator == then.comparator), None
        )
        ratios = {case.case: case.ratio for case in now.each} if now else {}
        names = published, then.comparator, then.baseline
        for case in then.each:
            yield Reproduced(*names, case.case, case.ratio, ratios.get(case.case, Ratio()))
        if then.averaged > 1:
            is_whole = now and _averaged(now) == _averaged(then)  # of other cases it says nothing
            yield Reproduced(*names, None, then.mean, now.mean if now and is_whole else Ratio())


def _averaged(speed_ups: SpeedUps) -> set[CaseName]:
    return {case.case for case in speed_ups.each if case.ratio.ci_low}
