"""A record's figures. The process is the unit: samples within one are not independent."""

import math
import statistics
from collections.abc import Sequence

from provenbench.model.medians import median_interval

VERSION = 1
"""Bundles name it. Whoever changes a formula must keep the old one for their verification."""


def summarise(processes: Sequence[Sequence[float]]) -> dict[str, float | None]:
    medians = [statistics.median(samples) for samples in processes]
    pooled = sorted(sample for samples in processes for sample in samples)
    # One process says nothing about how far another would differ.
    low, high = median_interval(medians) if len(medians) > 1 else (None, None)
    return {
        "median": statistics.median(medians),
        "p95": _percentile(pooled, 0.95),
        "min": pooled[0],
        "se": _deviation(medians) / len(medians) ** 0.5 if len(medians) > 1 else None,
        "ci_low": low,
        "ci_high": high,
    }


def _deviation(values: Sequence[float]) -> float:
    """`statistics.stdev` works in fractions, and takes twenty times as long."""
    shifted = [value - values[0] for value in values]
    mean = math.fsum(shifted) / len(values)
    return math.hypot(*(value - mean for value in shifted)) / math.sqrt(len(values) - 1)


def _percentile(ordered: Sequence[float], share: float) -> float:
    index, fraction = divmod(share * (len(ordered) - 1), 1)
    below, above = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return below + fraction * (above - below)
