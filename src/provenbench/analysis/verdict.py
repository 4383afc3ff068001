"""The rule that turns an estimate into a verdict, and the rule for when measuring can stop."""

import math
from typing import Literal, NamedTuple

from provenbench.analysis.confidence import Interval
from provenbench.analysis.intervals import Estimate
from provenbench.analysis.means import LARGE_GAP
from provenbench.model.numerals import rounded

THRESHOLD = 0.05
WHY_MEANS_DIFFER = "some calls take much longer than the rest"
_FARTHEST = 100
"""An interval whose ends have larger logarithms than this is not worth printing."""
_HUGE_GAP = math.log(2)
"""A gap this large between means and medians counts even where the means are not known well."""
_PAIRS_FOR_MEANS = 30
"""While slow calls in a few processes put a verdict in doubt, measuring goes on for this long."""

Verdict = Literal["better", "worse", "same", "inconclusive", "incomparable"]
_OPPOSITES: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}


class Ratio(NamedTuple):
    """B over A, with its interval and the verdict on B."""

    ratio: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    verdict: Verdict = "incomparable"
    of_means: float | None = None
    """The ratio of the means, where that contradicts the medians and so withholds the verdict."""

    def reversed(self) -> "Ratio":
        """Return A over B, with the verdict on A."""
        ratio, high, low, of_means = (value and 1 / value for value in (*self[:3], self.of_means))
        return Ratio(ratio, low, high, _OPPOSITES.get(self.verdict, self.verdict), of_means)

    def as_speed_up(self, better: str | None = "lower") -> "Ratio":
        """Turn B over A so that above 1 is better. The verdict stays that on B."""
        return self.reversed()._replace(verdict=self.verdict) if better == "lower" else self


def judge(estimate: Estimate, better: str | None, threshold: float = THRESHOLD) -> Ratio:
    """Give the verdict on B. `better` is `lower`, `higher`, or None if nothing says which."""
    log_ratio, interval, limit = estimate.log_ratio, estimate.corrected, math.log1p(threshold)
    verdict: Verdict = "inconclusive"
    if better and _lies_beyond(interval, 0) and abs(log_ratio) > limit:
        verdict = "better" if (log_ratio < 0) == (better == "lower") else "worse"
    elif _lies_within(estimate.interval_95, limit):
        verdict, interval = "same", estimate.interval_95
    of_means = None
    if verdict != "inconclusive" and estimate.of_means and _means_contradict(estimate, limit):
        verdict, of_means = "inconclusive", math.exp(estimate.of_means.log_ratio)
    low, high = map(math.exp, interval) if max(map(abs, interval)) <= _FARTHEST else (None, None)
    return Ratio(math.exp(log_ratio), low, high, verdict, of_means)


def is_settled(estimate: Estimate, threshold: float) -> bool:
    """Tell whether more pairs would hardly change the verdict, so that measuring can stop."""
    log_ratio, limit = estimate.log_ratio, math.log1p(threshold)
    differs = _lies_beyond(estimate.corrected, 0) and _lies_beyond(estimate.interval_95, limit)
    if not (differs or _lies_within(estimate.interval_95, limit)):
        return False
    if not (means := estimate.of_means):
        return True
    has_enough = estimate.pairs >= _PAIRS_FOR_MEANS
    if _means_contradict(estimate, limit):
        low, high = means.bounds
        return has_enough and not low - LARGE_GAP <= log_ratio <= high + LARGE_GAP
    # One very slow call may be a stray or a rare cost. Only more calls can tell which.
    ends = *means.bounds, means.with_strays
    far_ends = [end for end in ends if abs(end - log_ratio) > LARGE_GAP]
    return has_enough or all(differs and end * log_ratio > 0 for end in far_ends)


def contradiction(ratio: Ratio) -> str | None:
    """Give both ratios as the reason for `inconclusive`, if the means withheld the verdict."""
    if not ratio.of_means:
        return None
    return (
        f"the ratio of the medians is {rounded(ratio.ratio)}, but that of the means is "
        f"{rounded(ratio.of_means)}, since {WHY_MEANS_DIFFER}"
    )


def is_estimated_worse(a: float, b: float, better: str | None, threshold: float) -> bool:
    """Tell whether the estimate `b` is worse than `a` by more than the threshold.

    Where nothing says which way is better, a change in either direction may be a regression.
    """
    if better and (b < a) == (better == "lower"):
        return False
    if min(a, b) > 0:
        return abs(math.log(b / a)) > math.log1p(threshold)
    return abs(b - a) > threshold * abs(a)


def _means_contradict(estimate: Estimate, limit: float) -> bool:
    """Tell whether the means clearly differ where the medians do not, or differ the other way."""
    if not (means := estimate.of_means):
        return False
    low, high = means.bounds
    is_far = abs(means.log_ratio - estimate.log_ratio) > _HUGE_GAP
    if abs(estimate.log_ratio) <= limit:
        return is_far or _lies_beyond(means.bounds, limit)
    is_opposite = means.log_ratio * estimate.log_ratio <= 0
    return is_opposite and (is_far or not low <= estimate.log_ratio <= high)


def _lies_beyond(interval: Interval, limit: float) -> bool:
    return interval[0] > limit or interval[1] < -limit


def _lies_within(interval: Interval, limit: float) -> bool:
    return -limit <= interval[0] and interval[1] <= limit
