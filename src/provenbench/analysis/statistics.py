"""Records as a frame of samples, and the statistics of each result in that frame.

The process is the unit of the statistics, since the samples of one process are not independent.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from provenbench.model.medians import median_interval
from provenbench.records.evidence import Entry, Line
from provenbench.records.record import WITH_FIGURES

VERSION = 2
"""The version of these formulas, which bundles name. Keep an old formula, to verify old bundles."""


def samples_of(lines: Iterable[Line]) -> pd.DataFrame:
    """Return the columns `id`, `workload`, `case`, `target`, `metric`, `process` and `value`.

    The index numbers the results: each metric of each record is one.
    """
    results = pd.DataFrame(
        [
            (line.record.id, line.workload, line.case, line.target, name, samples_in(line, name))
            for line in lines
            if isinstance(line, Entry)
            for name in line.metrics
        ],
        columns=["id", "workload", "case", "target", "metric", "samples"],
        dtype=object,
    )
    samples = unnested(results.pop("samples"))
    return results.take(samples.index.to_numpy()).assign(
        process=samples["process"].to_numpy(), value=samples["value"].to_numpy()
    )


def samples_in(entry: Entry, metric: str) -> list[list[float]]:
    """Return the samples of each process. The warm-up and failed cases have none that count."""
    if entry.record.status not in WITH_FIGURES:
        return []
    return [process.samples[metric] for process in entry.record.processes]


def unnested(results: pd.Series) -> pd.DataFrame:
    """Turn each result's list of processes, each a list of samples, into a row for each sample.

    The columns are `process` and `value`, and the index is the result's.
    """
    processes = results.explode().dropna()
    values = processes.reset_index(drop=True).explode()
    numbers = processes.groupby(level=0).cumcount().take(values.index.to_numpy())
    return numbers.to_frame("process").assign(value=values.to_numpy(float))


def _by_process(samples: pd.DataFrame) -> pd.Series:
    """Return the median of each process, indexed by result and process."""
    return samples.groupby([samples.index, "process"])["value"].median()


def statistics_of(samples: pd.DataFrame) -> pd.DataFrame:
    """Aggregate a frame of samples into a row for each result."""
    pooled, medians = samples["value"].groupby(level=0), _by_process(samples).droplevel("process")
    counts = medians.groupby(level=0).size()
    ends = counts.cumsum()
    flat = medians.tolist()
    lists = [flat[start:end] for start, end in zip(ends - counts, ends, strict=True)]
    # The interval's ends are order statistics, whose ranks depend only on the count.
    dropped = counts.map({n: median_interval(range(n))[0] for n in set(counts)}).astype(int)
    ordered = medians.to_numpy()[np.lexsort((medians, medians.index))]
    table = pd.DataFrame(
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
    # One process says nothing about how far a second process would differ.
    table.loc[counts == 1, ["se", "ci_low", "ci_high"]] = np.nan
    return table


def device_statistics_of(device: pd.DataFrame, wall: pd.DataFrame | None) -> pd.DataFrame:
    """Aggregate device times, with each process's median capped by that of its `wall` times.

    A call's device time lies within its wall time. But short calls give only one of the two, so
    noise can put their medians in the other order. Version 1 had no cap.
    """
    medians = _by_process(device)
    if wall is not None:
        caps = _by_process(wall[wall.index.isin(device.index)])
        medians = medians.clip(upper=caps.reindex(medians.index))
    table = statistics_of(medians.reset_index("process"))
    return table[["median", "ci_low", "ci_high", "medians"]].add_prefix("device_")


def _standard_error(values: Sequence[float]) -> float:
    """Return the standard error of the mean.

    pandas' `sem` loses digits when the values nearly agree, and bundles are verified to twelve.
    """
    count, shifted = len(values), [value - values[0] for value in values]
    mean = math.fsum(shifted) / count
    deviation = math.hypot(*[value - mean for value in shifted]) / math.sqrt(count - 1 or 1)
    return float(deviation / count**0.5)
