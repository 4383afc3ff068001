"""Confidence intervals and confidence sequences for plain lists of numbers."""

import bisect
import functools
import math
import statistics
from collections.abc import Sequence

Interval = tuple[float, float]
UNBOUNDED = -math.inf, math.inf
RISK = 0.05
"""The probability that an interval misses the true ratio."""
_SIZES_SHARE = 0.6
"""The share of a risk that goes to the confidence sequence by sizes. The rest goes to signs."""
_LEAST_SPREAD = 0.001
"""The least standard deviation of pairs that is believed. Coarse timers make pairs agree."""
_REPEATS_WITHIN = 0.001
"""Counts of instructions whose ratios agree this closely in three pairs are taken to repeat."""
_MODE_GAPS = {0.003: 1.5, 0.01: 3.0, 0.05: 10.0}
"""By the chance that pairs agree by luck, the ratio that is too large to put down to luck."""


def width(interval: Interval) -> float:
    return interval[1] - interval[0]


def confidence_sequence(ordered: Sequence[float], risk: float) -> Interval:
    """Return an interval for the pairs' ratio that holds however often it is looked at.

    Sizes decide soon where pairs are quiet, and signs decide where many pairs are outliers.
    """
    by_sizes = _sequence_by_sizes(ordered, _SIZES_SHARE * risk)
    by_signs = sequence_by_signs(ordered, (1 - _SIZES_SHARE) * risk)
    return max(by_sizes[0], by_signs[0]), min(by_sizes[1], by_signs[1])


def sequence_by_signs(ordered: Sequence[float], risk: float) -> Interval:
    """Return a confidence sequence for the median, which assumes no distribution.

    Under the true median, each value's side is a fair coin's. A median is ruled out once a coin
    whose bias is drawn from Beta(½, ½) makes the sides 1/risk times as likely. By Ville's
    inequality that ever happens to the true median with no more than that risk.
    """
    count = len(ordered)

    def is_possible(below: int) -> bool:
        mixture = math.lgamma(below + 0.5) + math.lgamma(count - below + 0.5)
        evidence = mixture - math.lgamma(count + 1) - math.log(math.pi) + count * math.log(2)
        return evidence < -math.log(risk)

    fewest = bisect.bisect_left(range(count // 2 + 1), True, key=is_possible)
    return (ordered[fewest - 1], ordered[-fewest]) if fewest else UNBOUNDED


def _sequence_by_sizes(ordered: Sequence[float], risk: float) -> Interval:
    """Return the t-mixture confidence sequence (Wang and Ramdas, 2023), without outliers.

    The risk is shared by all the ways of leaving out that many values.

    The sequence assumes normal noise, but a process may run at one of two speeds, by the luck of
    its memory layout. Then up to a quarter of the pairs of equal sides show the same false ratio,
    and as many its inverse. While all the pairs may be such, only a large change counts.
    """
    kept, median = without_outliers(ordered), statistics.median(ordered)
    count, log_choices = len(kept), math.log(math.comb(len(ordered), len(kept)))
    log_luck = math.log(2) + log_choices - count * math.log(4)
    gaps = [gap for chance, gap in _MODE_GAPS.items() if log_luck <= math.log(chance)]
    if log_luck > math.log(risk) and abs(median) <= math.log(min(gaps, default=math.inf)):
        return UNBOUNDED
    precision = 2 * risk  # of the prior on the effect size: so wide that three values can decide
    log_level = math.log(risk) - log_choices + math.log(precision / (count + precision)) / 2
    growth = math.expm1(-2 * log_level / count)
    if count <= growth * precision:
        return UNBOUNDED
    spread = max(math.sqrt(variance(kept) * (count - 1) / count), _LEAST_SPREAD)
    reach = spread * math.sqrt(growth * (count + precision) / (count - growth * precision))
    mean = statistics.fmean(kept)
    return including((mean - reach, mean + reach), median)


def repeating_interval(ordered: Sequence[float], risk: float) -> Interval:
    if len(ordered) >= 3 and ordered[-1] - ordered[0] <= _REPEATS_WITHIN:
        return ordered[0], ordered[-1]
    return confidence_sequence(ordered, risk)


def t_interval(ordered: Sequence[float], risk: float) -> Interval:
    """Return Student's interval, without outliers."""
    if len(ordered) < 2:
        return UNBOUNDED
    kept = without_outliers(ordered)
    mean = statistics.fmean(kept)
    reach = t_quantile(len(kept) - 1, risk) * math.sqrt(variance(kept) / len(kept))
    return including((mean - reach, mean + reach), statistics.median(ordered))


def welch_intervals(a: Sequence[float], b: Sequence[float], comparisons: int) -> list[Interval]:
    """Return Welch's corrected interval and plain interval for the mean of b less that of a."""
    squared_a, squared_b = variance(a) / len(a), variance(b) / len(b)
    weight = squared_a**2 / (len(a) - 1) + squared_b**2 / (len(b) - 1)
    freedom = (squared_a + squared_b) ** 2 / weight if weight else 1
    centre, error = statistics.fmean(b) - statistics.fmean(a), math.sqrt(squared_a + squared_b)
    reaches = (error * t_quantile(freedom, risk) for risk in (RISK / comparisons, RISK))
    return [(centre - reach, centre + reach) for reach in reaches]


@functools.lru_cache
def t_quantile(freedom: float, risk: float) -> float:
    from scipy.special import stdtrit  # slow to load, and many commands need none

    return float(stdtrit(freedom, 1 - risk / 2))


def without_outliers(values: Sequence[float], least_deviation: float = 0.0) -> Sequence[float]:
    """Drop up to a third of five or more values, if they lie four robust deviations out."""
    if len(values) < 5:
        return values
    nearest = sorted(zip(deviations(values), values, strict=True))
    # 1.48 turns a median deviation into a standard deviation.
    limit = 4 * 1.48 * max(nearest[len(values) // 2][0], least_deviation, 0.004)
    always_kept = len(values) - len(values) // 3
    return [v for rank, (far, v) in enumerate(nearest) if rank < always_kept or far <= limit]


def deviations(values: Sequence[float]) -> list[float]:
    median = statistics.median(values)
    return [abs(value - median) for value in values]


def variance(values: Sequence[float]) -> float:
    """Return the sample variance. `statistics.variance` takes twenty times as long."""
    mean = statistics.fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


def including(interval: Interval, value: float) -> Interval:
    return min(interval[0], value), max(interval[1], value)
