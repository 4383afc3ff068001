"""The statistics of each result. The process is the unit: samples in one are not independent."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from provenbench.model.medians import median_interval

VERSION = 1
"""The version of these formulas, which bundles name. Keep an old formula, to verify old bundles."""


def process_medians(samples: pd.DataFrame) -> pd.Series:
    """Return the median of each process, in order, indexed by its result."""
    return samples.groupby([samples.index, "process"])["value"].median().droplevel("process")


def statistics_of(samples: pd.DataFrame) -> pd.DataFrame:
    """Aggregate a frame of samples into a row for each result."""
    pooled, medians = samples["value"].groupby(level=0), process_medians(samples)
    counts = medians.groupby(level=0).size()
    ends = counts.cumsum()
    flat = medians.tolist()
    lists = [flat[start:end] for start, end in zip(ends - counts, ends, strict=True)]
    # The interval's ends are order statistics, whose ranks depend only on the count.
    dropped = counts.map({n: median_interval(range(n))[0] for n in set(counts)}).astype(int)
    ordered = medians.to_numpy()[np.lexsort((medians, medians.index))]
    found = pd.DataFrame(
        {
            "median": medians.groupby(level=0).median(),
            "p95": pooled.quantile(0.95),
            "min": pooled.min(),
            "se": np.fromiter(map(_standard_error, lists), float),
            "ci_low": ordered[ends - counts + dropped],
            "ci_high": ordered[ends - 1 - dropped],
            "processes": counts,
            "medians": pd.Series(lists, counts.index, dtype=object),
        }
    )
    # One process says nothing about how far another would differ.
    found.loc[counts == 1, ["se", "ci_low", "ci_high"]] = np.nan
    return found


def _standard_error(values: Sequence[float]) -> float:
    """Return the standard error of the mean.

    pandas' `sem` loses digits when the values nearly agree, and bundles are verified to twelve.
    """
    count, shifted = len(values), [value - values[0] for value in values]
    mean = math.fsum(shifted) / count
    deviation = math.hypot(*[value - mean for value in shifted]) / math.sqrt(count - 1 or 1)
    return float(deviation / count**0.5)
