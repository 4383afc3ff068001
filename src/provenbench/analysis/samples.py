"""The records as one tidy frame, with a row for each sample."""

from collections.abc import Iterable

import pandas as pd

from provenbench.records.evidence import Entry, Line
from provenbench.records.record import WITH_FIGURES


def samples_of(lines: Iterable[Line]) -> pd.DataFrame:
    """Return the columns `id`, `workload`, `case`, `target`, `metric`, `process` and `value`.

    Each metric of each line is one result. The index is that result's position, which is also its
    row in the summary. The warm-up process is left out.
    """
    results = pd.DataFrame(
        [_result(line, metric) for line in lines for metric in line.metrics],
        columns=["id", "workload", "case", "target", "metric", "samples"],
        dtype=object,
    )
    samples = unnested(results.pop("samples"))
    return results.take(samples.index.to_numpy()).assign(
        process=samples["process"].to_numpy(), value=samples["value"].to_numpy()
    )


def _result(line: Line, metric: str) -> tuple[object, ...]:
    if not isinstance(line, Entry) or line.record.status not in WITH_FIGURES:
        return (None,) * 6
    samples = [process.samples[metric] for process in line.record.processes]
    return line.record.id, line.workload, line.case, line.target, metric, samples


def unnested(results: pd.Series) -> pd.DataFrame:
    """Turn each result's list of processes, each a list of samples, into `process` and `value`."""
    processes = results.explode().dropna()
    values = processes.reset_index(drop=True).explode()
    numbers = processes.groupby(level=0).cumcount().take(values.index.to_numpy())
    return numbers.to_frame("process").assign(value=values.to_numpy(float))
