"""The records as one tidy frame, with a row for each sample."""

from collections.abc import Iterable

import pandas as pd

from provenbench.records.evidence import Entry, Line
from provenbench.records.record import WITH_FIGURES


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
