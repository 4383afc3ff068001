"""Whether two sets of processes differ: the ratio of their medians, its interval and a verdict."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

THRESHOLD = 0.05
DRIFT_SDS = 1.0, 2.0
"""The least and most that is allowed for drift, in standard deviations of the case's processes.

What disturbs single processes also lasts through whole sweeps, and a control does not see all of
it. A case that is steady within its sweeps is little exposed, however far the control moved.
"""


@dataclass(frozen=True)
class Ratio:
    ratio: float
    ci_low: float | None
    ci_high: float | None
    verdict: str


def judge_ratio(
    a: Sequence[float],
    b: Sequence[float],
    *,
    better: str | None = "lower",
    cases: int = 1,
    threshold: float = THRESHOLD,
    drift: float | None = None,
) -> Ratio:
    """`a` and `b` are the processes' medians, and the verdict is on `b`.

    Welch's interval on their logarithms, at 95% for all the `cases` together (Bonferroni), widened
    for `drift`: the logarithm of how far a control moved between the two sweeps. It is None where
    the two were measured interleaved.
    """
    ratio = statistics.median(b) / statistics.median(a)
    if min(len(a), len(b)) < 2:
        return Ratio(ratio, None, None, "inconclusive")
    sides = _without_outliers([math.log(v) for v in a], [math.log(v) for v in b])
    centre, shift = statistics.fmean(sides[1]) - statistics.fmean(sides[0]), math.log(ratio)
    from scipy.special import stdtrit  # slow to load, and a report of one target needs none

    spreads = [statistics.variance(side) for side in sides]
    squares = [spread / len(side) for spread, side in zip(spreads, sides, strict=True)]
    weights = sum(v**2 / (len(side) - 1) for v, side in zip(squares, sides, strict=True))
    freedom = sum(squares) ** 2 / weights if weights else 1
    least, most = (sds * math.sqrt(statistics.fmean(spreads)) for sds in DRIFT_SDS)
    allowance = 0 if drift is None else min(max(drift, least), most)

    def interval(risk: float, allowance: float) -> tuple[float, float]:
        reach = float(stdtrit(freedom, 1 - risk / 2)) * math.sqrt(sum(squares)) + allowance
        return min(shift, centre - min(reach, 100)), max(shift, centre + min(reach, 100))

    (low, high), matters = interval(0.05 / cases, allowance), math.log1p(threshold)
    if (low > 0 or high < 0) and abs(shift) > matters and better:
        verdict = "better" if (shift < 0) == (better == "lower") else "worse"
    # To call two things the same raises no alarm, so it needs no correction and no allowance.
    elif max(map(abs, interval(0.05, 0))) <= matters:
        verdict = "same"
    else:
        verdict = "inconclusive"
    return Ratio(ratio, min(ratio, math.exp(low)), max(ratio, math.exp(high)), verdict)


def _without_outliers(*sides: list[float]) -> list[list[float]]:
    """One disturbed process must not hide a regression. At most a third of a side is dropped."""
    distances = [[abs(v - statistics.median(side)) for v in side] for side in sides]
    pooled = statistics.median(distance for side in distances for distance in side)
    kept = []
    for side, far in zip(sides, distances, strict=True):
        # 1.48 turns a median deviation into a standard one.
        limit = 4 * 1.48 * max(0.004, pooled, statistics.median(far))
        reach = max(limit, sorted(far)[-1 - len(side) // 3]) if len(side) >= 5 else math.inf
        kept.append([v for v, distance in zip(side, far, strict=True) if distance <= reach])
    return kept
