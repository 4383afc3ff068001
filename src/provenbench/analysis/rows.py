"""The rows of the results table."""

import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from provenbench import units
from provenbench.analysis.statistics import summarise
from provenbench.records import merged
from provenbench.records.evidence import Entry, Gap, Line, evidence_of, target_lines
from provenbench.records.record import SUMMARY, WITH_FIGURES, Record
from provenbench.study import columns
from provenbench.study.cases import case_name
from provenbench.study.loading import Study

Row = dict[str, Any]


def target_rows(study: Study, target: str) -> list[Row]:
    return rows_of(target_lines(study, target, merged.origins(study).get(target)))


def study_rows(study: Study, *, everything: bool = False) -> list[Row]:
    evidence = evidence_of(study, everything=everything)
    return rows_of([*evidence.today, *evidence.others])


def rows_of(lines: Iterable[Line]) -> list[Row]:
    """Every row with every column, in order."""
    rows = [
        r for line in lines for r in (gap_rows(line) if isinstance(line, Gap) else entry_rows(line))
    ]
    names = [*columns.LEADING, *axis_names(rows), *columns.TRAILING]
    return [{name: row.get(name) for name in names} for row in rows]


def axis_names(rows: Iterable[Row]) -> list[str]:
    fixed = {*columns.LEADING, *columns.TRAILING}
    return [name for name in dict.fromkeys(n for row in rows for n in row) if name not in fixed]


def gap_rows(gap: Gap) -> Iterator[Row]:
    row = {name: getattr(gap, name) for name in ("workload", "target", "status", "reason")}
    for metric in gap.metrics:
        yield gap.spelling | row | {"metric": metric, "evidence": "current"}


def entry_rows(entry: Entry) -> Iterator[Row]:
    record = entry.record
    shown = ("workload", "case", "status", "reason", "device", "driver", "date", "key", "id")
    row = entry.spelling | record.axes | {n: getattr(record, n) for n in (*shown, "label")}
    row |= entry.spelling | {"target": entry.target, "evidence": entry.evidence}
    row["details"] = case_name(record.about.get("details", {})) or None
    row["cache"], row["tuned"] = record.about.get("cache"), record.conditions.get("tuned")
    if entry.withdrawn:
        row["reason"] = "; ".join(filter(None, (entry.withdrawn, record.reason)))
    for name, metric in record.metrics.items():
        figures = _figures(record, name) if record.status in WITH_FIGURES else {}
        for count, unit in (("bytes", "GB/s"), ("operations", "GOP/s"), ("flops", "GFLOP/s")):
            if record.about.get(count) and figures.get("median"):
                ms = figures["median"] * (units.factor(metric.unit, "ms") or 1)
                figures |= {"throughput": record.about[count] / ms / 1e6, "throughput_unit": unit}
        yield row | {"metric": name, "unit": metric.unit, "better": metric.better} | figures


def _figures(record: Record, metric: str) -> Row:
    processes, reported = record.processes, record.reported.get(metric)
    if not processes:  # another tool's summary is all that there is
        given = {name: record.summary[name] for name in SUMMARY if name in record.summary}
        return {"median": reported, "reported": reported} | given
    row: Row = summarise([process.samples[metric] for process in processes])
    row |= {"processes": len(processes), "reported": reported}
    if all(process.device_ms for process in processes):
        row["device_median"] = statistics.median(statistics.median(p.device_ms) for p in processes)
    if (warmup := record.warmup) and warmup.setup_ms is not None:
        # Many drivers and libraries finish compiling in the first call.
        late_ms = (warmup.first_call_ms or 0) - statistics.median(warmup.samples[metric])
        row["compile_ms"] = warmup.setup_ms + max(0, late_ms)
    errors = [p.error_over_bound for p in processes if p.error_over_bound is not None]
    return row | {"error_over_bound": max(errors, default=None)}
