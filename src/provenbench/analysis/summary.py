"""The summary: a frame with a row for each metric of each record, and of each unmeasured case.

The process is the unit of the statistics, since the samples of one process are not independent.
"""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from provenbench.analysis.oversubscription import details_with_oversubscription
from provenbench.analysis.totals import with_totals
from provenbench.model import units
from provenbench.model.axes import Value
from provenbench.model.disturbance import DISTURBED
from provenbench.model.job import STEADY_METHODS
from provenbench.model.judging import OF_CEILING
from provenbench.model.measurement import NOT_HELD, Description
from provenbench.model.medians import is_part, median_interval
from provenbench.model.stacks import as_text
from provenbench.records.evidence import Entry, Gap, Line
from provenbench.records.record import SUMMARY, WITH_FIGURES, Record, Revision
from provenbench.records.stacks import stack_of
from provenbench.study import columns
from provenbench.study.cases import case_name

_BATCH = 2500  # results whose samples are in memory at once
_COUNTS = {"flops": "GFLOP/s", "operations": "GOP/s", "bytes": "GB/s"}
_IN_UNIT = (
    *("median", "p95", "min", "se", "ci_low", "ci_high", "reported"),
    *("device_median", "device_ci_low", "device_ci_high"),
)
FORMULA_VERSION = 4
"""The version of the formulas, which bundles name. Keep an old formula, to verify old bundles."""


class ScalingCells(NamedTuple):
    """The columns that a scaling study adds to a row."""

    speedup: float | None = None
    speedup_low: float | None = None
    speedup_high: float | None = None
    efficiency: float | None = None
    efficiency_low: float | None = None
    efficiency_high: float | None = None


class Row(NamedTuple):
    """One row of the summary, whose columns are these fields. docs/results.md explains them."""

    workload: str
    case: str
    target: str
    metric: str
    status: str
    reason: str | None
    evidence: str
    median: float | None
    p95: float | None
    min: float | None
    se: float | None
    ci_low: float | None
    ci_high: float | None
    unit: str | None
    better: str | None
    device_median: float | None
    device_ci_low: float | None
    device_ci_high: float | None
    peak_memory_bytes: int | None
    throughput: float | None
    throughput_unit: str | None
    processes: int | None
    reported: float | None
    compile_ms: float | None
    error_over_bound: float | None
    details: Mapping[str, Value]
    cache: str | None
    tuned: str | None
    device: str | None
    driver: str | None
    date: str | None
    key: str | None
    id: str | None
    label: str | None
    axes: Mapping[str, Value]
    extras: Mapping[str, float | None]
    """The columns that the workload adds, such as `accuracy`."""
    medians: Sequence[float]
    """The median of each process, in the order taken."""
    device_medians: Sequence[float]
    disturbed: int | None = None
    """How many processes were set aside."""
    revision: Revision | None = None
    session: str | None = None
    compiler: str | None = None
    libraries: str | None = None
    scaling: ScalingCells | None = None

    @property
    def is_disturbed(self) -> bool:
        """Whether the result rests on disturbed processes, since too few were undisturbed."""
        return DISTURBED in self.details

    @property
    def oversubscribed(self) -> Value | None:
        """Text such as `4 threads on 2 cores`, if the case had more threads or ranks than cores."""
        return self.details.get("oversubscribed")

    @property
    def result_key(self) -> str:
        return f"{self.id} {self.metric}"

    @property
    def interval(self) -> tuple[float, float]:
        """The median's interval, or the median twice if there is no interval."""
        if self.ci_low is None or self.ci_high is None:
            return self.median or 0.0, self.median or 0.0
        return self.ci_low, self.ci_high

    def scaled(self, factor: float) -> "Row":
        """Return the row with each value that is in its unit multiplied by `factor`."""
        values = {name: (value := getattr(self, name)) and value * factor for name in _IN_UNIT}
        for name in ("medians", "device_medians"):
            values[name] = [median * factor for median in getattr(self, name)]
        return self._replace(**values)


NUMERIC = [name for name, kind in Row.__annotations__.items() if kind in (float | None, int | None)]
_WHOLE = [name for name, kind in Row.__annotations__.items() if kind == int | None]


def summary_of(lines: Iterable[Line], version: int = FORMULA_VERSION) -> pd.DataFrame:
    """Summarise the lines, with a total after each complete set of cases."""
    return summarise(with_totals(lines), version)


def summarise(lines: Iterable[Line], version: int = FORMULA_VERSION) -> pd.DataFrame:
    """Return exactly one row for each metric of each line, in order."""
    in_series: dict[int, Line] = {}  # by row; the other lines' records are dropped once read

    def stored_cells() -> Iterator[dict[str, object]]:
        results = ((line, metric) for line in lines for metric in line.metrics)
        for number, (line, metric) in enumerate(results):
            if line.scaling:
                in_series[number] = line
            yield _stored_cells(line, metric)

    remaining = stored_cells()
    batches = iter(lambda: list(itertools.islice(remaining, _BATCH)), [])
    frames = [_summarise_cells(batch, version) for batch in batches]
    summary = pd.concat(frames or [_summarise_cells([])], ignore_index=True)
    return _with_speed_ups(summary, in_series) if in_series else summary


def _with_speed_ups(summary: pd.DataFrame, lines: Mapping[int, Line]) -> pd.DataFrame:
    """Fill the column `scaling` in the rows of these numbers."""
    # These modules compare rows, and so import this module.
    from provenbench.analysis.points import Point
    from provenbench.analysis.scaling import curves_of

    rows = zip(lines.items(), rows_of(summary.take(list(lines))), strict=True)
    numbers = {Point(line, row): n for (n, line), row in rows if isinstance(line, Entry)}
    cells = dict.fromkeys(lines, ScalingCells())
    for curve in curves_of(numbers):
        cells |= {numbers[point]: curve.cells(count) for count, point in curve.points.items()}
    return summary.assign(scaling=pd.Series(list(map(cells.get, summary.index)), dtype=object))


def rows_of(summary: pd.DataFrame) -> list[Row]:
    """Return the summary as typed rows of Python values, with None for what is absent."""
    return list(map(Row._make, zip(*_values(summary).values(), strict=True)))


def table_of(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the table that `provenbench results` prints, with a column for each axis and extra.

    Its cells are Python values, so that an axis keeps `1`, `1.0` and `true` apart.
    """
    cells = _values(summary)
    cells["details"] = [case_name(details) or None for details in summary["details"]]
    added = [axes | extras for axes, extras in zip(summary["axes"], summary["extras"], strict=True)]
    axes, extras = (dict.fromkeys(itertools.chain(*summary[kind])) for kind in ("axes", "extras"))
    scaled = {n: row for n, row in enumerate(cells["scaling"]) if isinstance(row, ScalingCells)}
    for number, row in scaled.items():
        added[number].update(row._asdict())
    extras |= dict.fromkeys(columns.OF_SCALING if scaled else ())
    for name in (*axes, *extras):
        built_in = cells[name] if name in columns.OPTIONAL else itertools.repeat(None)
        cells[name] = [row.get(name, cell) for row, cell in zip(added, built_in, strict=False)]
    names = (*columns.LEADING, *axes, *columns.TRAILING, *extras, *columns.OPTIONAL)
    return pd.DataFrame({name: cells[name] for name in names}, dtype=object)


def _values(summary: pd.DataFrame) -> dict[str, list[object]]:
    """Return each column as a list of Python values, with None for what is absent."""
    whole = summary.assign(**{name: summary[name].round().astype("Int64") for name in _WHOLE})
    return {
        name: whole[name].to_numpy(object, na_value=None).tolist()  # type: ignore[call-overload]
        for name in Row._fields
    }


def _summarise_cells(
    results: list[dict[str, object]], version: int = FORMULA_VERSION
) -> pd.DataFrame:
    """Complete rows from their `samples` and `device_ms`, which have a list for each process."""
    numbers = ["steps", "count", "to_ms", "least_ms"]
    names = [*Row._fields, "samples", "device_ms", *numbers]
    frame = pd.DataFrame(results, columns=names, dtype=object)
    frame = frame.astype(dict.fromkeys([*NUMERIC, *numbers], float))
    wall, device = unnested(frame["samples"]), unnested(frame["device_ms"])
    for table in statistics_of(wall), _device_statistics_of(device, wall if version > 1 else None):
        frame.loc[table.index, table.columns] = table
    if version > 1:  # another tool's summary has no processes
        frame["device_median"] = frame["device_median"].clip(upper=frame["median"])
    if version < 3:  # an axis or extra column of such a name was empty in other workloads' rows
        frame[list(columns.OF_THE_STACK)] = None

    ms = (frame["median"] * frame["to_ms"]).where(frame["median"] != 0)
    frame["throughput"] = (frame["steps"] / ms * 1e3).fillna(frame["count"] / ms / 1e6)
    frame.loc[frame["throughput"].isna(), "throughput_unit"] = None
    inputs = ms.notna(), frame["extras"], frame["steps"], frame["device_median"]
    of_ceiling = frame["least_ms"], ms, frame["device_median"], frame["details"]
    frame["extras"] = pd.Series(
        map(_with_ceiling, map(_extras, *inputs), *of_ceiling), dtype=object
    )
    return frame[list(Row._fields)]


def _with_ceiling(
    extras: Mapping[str, float | None],
    least_ms: float,
    wall_ms: float,
    device_ms: float,
    details: Mapping[str, object],
) -> Mapping[str, float | None]:
    """Add a judged row's share of its ceiling, by the device's clock if that has a true time."""
    if math.isnan(least_ms + wall_ms):
        return extras
    is_true = device_ms > 0 and details.get("device_clock") != NOT_HELD
    return {**extras, OF_CEILING: least_ms / (device_ms if is_true else wall_ms)}


def _extras(
    timed: bool, stated: dict[str, float], steps: float, device_ms: float
) -> Mapping[str, float | None]:
    if not timed or math.isnan(steps):
        return stated if timed else {}
    rate = None if math.isnan(device_ms) else device_ms and steps / device_ms * 1e3
    return {"device_throughput": rate, **stated}


def _stored_cells(line: Line, metric: str) -> dict[str, object]:
    """Return what a row needs from its record, so that the record can be dropped at once."""
    cells: dict[str, object] = {"workload": line.workload, "case": line.case, "axes": line.axes}
    cells |= {"target": line.target, "metric": metric, "medians": (), "device_medians": ()}
    if isinstance(line, Gap):
        state = {"status": line.status, "reason": line.reason, "evidence": "current"}
        return cells | state | {"details": {}}
    record, about, rule = line.record, line.record.about, line.record.metrics[metric]
    details = details_with_oversubscription(line)
    cells |= {
        "status": record.status,
        "reason": record.reason,
        "evidence": line.evidence,
        "unit": rule.unit,
        "better": rule.better,
        "details": details,
        "cache": about.get("cache"),
        "tuned": record.conditions.get("tuned"),
        "device": record.device,
        "driver": record.driver,
        "date": record.date,
        "key": record.key,
        "id": record.id,
        "label": record.label,
        "revision": record.revision,
        "session": record.session,
        "samples": _samples_in(line, metric),
        "disturbed": None if record.set_aside is None else len(record.set_aside),
    }
    cells |= zip(columns.OF_THE_STACK, map(as_text, stack_of(record)), strict=True)
    if rule.method in STEADY_METHODS:
        cells["details"] = {name: value for name, value in details.items() if name != DISTURBED}
    if line.withdrawn:
        cells["reason"] = "; ".join(filter(None, (line.withdrawn, record.reason)))
    if record.status in WITH_FIGURES:
        cells |= _measured_cells(record, metric)
    if is_part(metric):
        of_all_parts = {name: value for name, value in details.items() if name == DISTURBED}
        details = about.get("part_details", {}).get(metric, {}) | of_all_parts
        of_the_whole = "device_ms", "device_median", "compile_ms", "peak_memory_bytes"
        return cells | dict.fromkeys(of_the_whole) | {"details": details}
    cells["to_ms"] = 1 if rule.unit == "ms" else units.factor(rule.unit, "ms") or 1
    taken = columns.OF_SCALING if line.scaling else ()
    added = {columns.ENERGY: record.energy_j} if record.energy_j else {}
    added |= about.get("columns", {})
    extras = ((f"{n}_" if n in taken else n, v) for n, v in added.items())
    cells["extras"] = {n: v for n, v in extras if n not in columns.FIXED and n not in record.axes}
    return cells | _work_cells(about) | {"least_ms": about.get("least_ms")}


def _work_cells(about: Description) -> dict[str, object]:
    """Return the cells from which a row's throughput follows."""
    if work := about.get("work"):
        return {"steps": work[0], "throughput_unit": f"{work[1]}/s"}
    for count, unit in _COUNTS.items():
        if amount := about.get(count):
            return {"count": amount, "throughput_unit": unit}
    return {}


def _measured_cells(record: Record, metric: str) -> dict[str, object]:
    processes, reported = record.processes, record.reported.get(metric)
    if not processes:  # another tool's summary is all that there is
        given = {name: record.summary[name] for name in SUMMARY if name in record.summary}
        return {"median": reported, "reported": reported, **given}
    errors = [p.error_over_bound for p in processes if p.error_over_bound is not None]
    cells: dict[str, object] = {"reported": reported, "error_over_bound": max(errors, default=None)}
    if all(process.device_ms for process in processes):
        cells["device_ms"] = [process.device_ms for process in processes]
    peaks = [peak for process in processes if (peak := process.peak_memory_bytes) is not None]
    if 2 * len(peaks) > len(processes):
        cells["peak_memory_bytes"] = statistics.median_low(peaks)
    elif record.warmup:  # only the warm-up separates a small command's memory from its parent's
        cells["peak_memory_bytes"] = record.warmup.peak_memory_bytes
    if (warmup := record.warmup) and warmup.setup_ms is not None:
        # Many drivers and libraries finish compiling in the first call.
        late_ms = (warmup.first_call_ms or 0) - statistics.median(warmup.samples[metric])
        cells["compile_ms"] = warmup.setup_ms + max(0, late_ms)
    return cells


def samples_of(lines: Iterable[Line]) -> pd.DataFrame:
    """Return the columns `id`, `workload`, `case`, `target`, `metric`, `process` and `value`.

    The index numbers the results: each metric of each record is one.
    """
    rows = [
        (line.record.id, line.workload, line.case, line.target, name, _samples_in(line, name))
        for line in lines
        if isinstance(line, Entry)
        for name in line.metrics
    ]
    names = ["id", "workload", "case", "target", "metric", "samples"]
    results = pd.DataFrame(rows, columns=names, dtype=object)
    samples = unnested(results.pop("samples"))
    return results.take(samples.index.to_numpy()).assign(
        process=samples["process"].to_numpy(), value=samples["value"].to_numpy()
    )


def _samples_in(entry: Entry, metric: str) -> list[list[float]]:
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
    cells = {
        "median": medians.groupby(level=0).median(),
        "p95": pooled.quantile(0.95),
        "min": pooled.min(),
        "se": np.fromiter(map(_standard_error, lists), float),
        "ci_low": ordered[ends - counts + dropped],
        "ci_high": ordered[ends - 1 - dropped],
        "processes": counts,
        "medians": pd.Series(lists, counts.index, dtype=object),
    }
    table = pd.DataFrame(cells)
    # One process says nothing about how far a second process would differ.
    table.loc[counts == 1, ["se", "ci_low", "ci_high"]] = np.nan
    return table


def _device_statistics_of(device: pd.DataFrame, wall: pd.DataFrame | None) -> pd.DataFrame:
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
