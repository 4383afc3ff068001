"""The rows of the results table."""

import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from provenbench.analysis.statistics import summarise
from provenbench.provenance.probe import Probe, stored_probe
from provenbench.records.record import WITH_FIGURES, Record
from provenbench.records.standing import Standing, standings
from provenbench.records.store import Store
from provenbench.study import columns
from provenbench.study.cases import case_name
from provenbench.study.loading import Study

Row = dict[str, Any]


def target_rows(study: Study, target: str) -> list[Row]:
    """A row for each case of today's config. It reads what is stored, and never probes."""
    probe = stored_probe(study, target)
    return [
        row
        for workload in study.workloads_on(target)
        for standing in standings(study, target, workload, probe)
        for row in _standing_rows(study, standing, probe)
    ]


def study_rows(study: Study, *, everything: bool = False) -> list[Row]:
    order = {name: index for index, name in enumerate(study.workloads)}
    rows = [row for target in study.config.targets for row in target_rows(study, target)]
    rows.sort(key=lambda row: order[row["workload"]])
    if everything:
        shown = {row.get("id") for row in rows}
        others = [
            row
            for record in Store(study.results).all()
            if record.id not in shown
            for row in record_rows(record, "historical")
        ]
        rows += sorted(others, key=lambda row: row["date"])
    return aligned(rows)


def axis_names(rows: Iterable[Row]) -> list[str]:
    fixed = {*columns.LEADING, *columns.TRAILING}
    return [name for name in dict.fromkeys(n for row in rows for n in row) if name not in fixed]


def aligned(rows: list[Row]) -> list[Row]:
    """Every row with every column, in order."""
    names = [*columns.LEADING, *axis_names(rows), *columns.TRAILING]
    return [{name: row.get(name) for name in names} for row in rows]


def record_rows(record: Record, evidence: str) -> Iterator[Row]:
    shown = ("workload", "case", "target", "status", "reason", "device", "driver", "date", "key")
    row = {name: getattr(record, name) for name in (*shown, "id", "label")}
    row |= record.axes | {"evidence": evidence}
    row["details"] = case_name(record.about.get("details", {})) or None
    for name, metric in record.metrics.items():
        figures = _figures(record, name) if record.status in WITH_FIGURES else {}
        yield row | {"metric": name, "unit": metric.unit, "better": metric.better} | figures


def _figures(record: Record, metric: str) -> Row:
    processes = record.processes
    row: Row = summarise([process.samples[metric] for process in processes])
    row["processes"] = len(processes)
    if all(process.device_ms for process in processes):
        row["device_median"] = statistics.median(statistics.median(p.device_ms) for p in processes)
    for count, unit in (("bytes", "GB/s"), ("flops", "GFLOP/s")):
        if record.about.get(count) and row["median"]:
            row |= {
                "throughput": record.about[count] / row["median"] / 1e6,
                "throughput_unit": unit,
            }
    if (warmup := record.warmup) and warmup.setup_ms is not None:
        # Many drivers and libraries finish compiling in the first call.
        late_ms = (warmup.first_call_ms or 0) - statistics.median(warmup.samples[metric])
        row["compile_ms"] = warmup.setup_ms + max(0, late_ms)
    errors = [p.error_over_bound for p in processes if p.error_over_bound is not None]
    return row | {"error_over_bound": max(errors, default=None)}


def _standing_rows(study: Study, standing: Standing, probe: Probe) -> Iterator[Row]:
    # Today's spelling of the case: the record's may have had its axes in another order.
    today = {"case": standing.case.name, **standing.case.axes}
    if standing.record:
        yield from (today | row | today for row in record_rows(standing.record, "current"))
        return
    absent = probe.absent and study.config.targets[standing.target].optional
    yield today | {
        "workload": standing.workload,
        "target": standing.target,
        "metric": "time",
        "status": "skipped" if absent else "pending",
        "reason": probe.problem or probe.absent or "not measured yet",
        "evidence": "current",
    }
