"""The rows of the results table."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from provenbench.analysis.statistics import summarise
from provenbench.analysis.totals import with_totals
from provenbench.model import units
from provenbench.model.medians import is_part
from provenbench.records import merged
from provenbench.records.evidence import Entry, Gap, Line, evidence_of, others_than, target_lines
from provenbench.records.record import SUMMARY, WITH_FIGURES, Record
from provenbench.study import columns
from provenbench.study.cases import case_name
from provenbench.study.loading import Study

Row = dict[str, Any]
_FIXED = frozenset((*columns.LEADING, *columns.TRAILING))


def target_rows(study: Study, target: str) -> list[Row]:
    return rows_of(target_lines(study, target, merged.origins(study).get(target)))


def study_rows(study: Study, *, everything: bool = False) -> list[Row]:
    today = evidence_of(study, everything=False).today
    return rows_of(itertools.chain(today, others_than(today, study) if everything else ()))


def rows_of(lines: Iterable[Line]) -> list[Row]:
    """Every row with every column, in order."""
    rows = [
        row
        for line in with_totals(lines)
        for row in (gap_rows(line) if isinstance(line, Gap) else entry_rows(line))
    ]
    layouts = dict.fromkeys(map(tuple, rows))
    ordered = [*columns.LEADING, *axis_names(layouts), *columns.TRAILING]
    blank = dict.fromkeys([*ordered, *(name for layout in layouts for name in layout)])
    for index, row in enumerate(rows):  # in place, since there may be very many
        rows[index] = blank | row
    return rows


def axis_names(rows: Iterable[Iterable[str]]) -> list[str]:
    """A row has its axes before `status`, and a workload's extra columns after all others."""
    found = (itertools.takewhile("status".__ne__, row) for row in rows)
    names = dict.fromkeys(itertools.chain.from_iterable(found))
    return [name for name in names if name not in _FIXED]


def extra_names(rows: Sequence[Row]) -> list[str]:
    """Of whole rows, as `rows_of` gives them."""
    return list(rows[0])[list(rows[0]).index(columns.TRAILING[-1]) + 1 :] if rows else []


def gap_rows(gap: Gap) -> Iterator[Row]:
    row = {name: getattr(gap, name) for name in ("workload", "target", "status", "reason")}
    for metric in gap.metrics:
        yield gap.spelling | row | {"metric": metric, "evidence": "current"}


def entry_rows(entry: Entry) -> Iterator[Row]:
    record, about = entry.record, entry.record.about
    shown = ("workload", "case", "status", "reason", "device", "driver", "date", "key", "id")
    row = entry.spelling | record.axes | {n: getattr(record, n) for n in (*shown, "label")}
    row |= entry.spelling | {"target": entry.target, "evidence": entry.evidence}
    row["cache"], row["tuned"] = about.get("cache"), record.conditions.get("tuned")
    if entry.withdrawn:
        row["reason"] = "; ".join(filter(None, (entry.withdrawn, record.reason)))
    for name, metric in record.metrics.items():
        figures = _figures(record, name) if record.status in WITH_FIGURES else {}
        details = about.get("details", {})
        if is_part(name):
            figures |= {"device_median": None, "compile_ms": None}
            details = about.get("part_details", {}).get(name, {})
        elif figures.get("median"):
            figures |= _rates(about, figures, units.factor(metric.unit, "ms") or 1)
            extras = about.get("columns", {}).items()
            figures |= {n: v for n, v in extras if n not in _FIXED and n not in record.axes}
        figures["details"] = case_name(details) or None
        yield row | {"metric": name, "unit": metric.unit, "better": metric.better} | figures


def _rates(about: dict[str, Any], figures: Row, to_ms: float) -> Row:
    ms = figures["median"] * to_ms
    if work := about.get("work"):
        device_ms = figures.get("device_median")
        rates = {"throughput": work[0] / ms * 1e3, "throughput_unit": f"{work[1]}/s"}
        return rates | {"device_throughput": device_ms and work[0] / device_ms * 1e3}
    for count, unit in (("flops", "GFLOP/s"), ("operations", "GOP/s"), ("bytes", "GB/s")):
        if about.get(count):
            return {"throughput": about[count] / ms / 1e6, "throughput_unit": unit}
    return {}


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
