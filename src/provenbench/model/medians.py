"""The confidence interval of a median, which the stopping rule and the tables both use."""

import math
import statistics
from collections.abc import Mapping, Sequence

LEAST_FOR_INTERVAL = 6
"""The fewest processes whose range is a 95% interval of their median."""


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return a distribution-free 95% confidence interval for the median, from order statistics.

    The number of values under the true median is binomial. It takes six values for their range to
    reach 95% coverage. With fewer, the range is returned anyway, and is too narrow.
    """
    ordered, count = sorted(values), len(values)
    dropped, ways = 0, 1
    while 40 * (ways := ways + math.comb(count, dropped + 1)) <= 2**count:
        dropped += 1
    return ordered[dropped], ordered[-1 - dropped]


def known_within(values: Sequence[float], noise: float) -> bool:
    """Tell whether half the median's interval is at most `noise` times the median."""
    low, high = median_interval(values)
    return (high - low) / 2 <= noise * abs(statistics.median(values))


def is_part(metric: str) -> bool:
    """Tell whether a metric times only a part of its case. Stored names have either prefix."""
    return metric.startswith(("part:", "module:"))


def medians_of(samples: Mapping[str, Sequence[float]]) -> list[float]:
    """Return the median of each main metric in one process, for the stopping rule."""
    return [statistics.median(values) for name, values in samples.items() if not is_part(name)]
