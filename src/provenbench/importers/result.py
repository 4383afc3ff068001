"""One result as another tool gave it, and the record that it becomes."""

import datetime
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dateutil.parser
from pydantic import BaseModel, ConfigDict

from provenbench.files.digests import digest
from provenbench.model import units
from provenbench.model.axes import as_typed
from provenbench.provenance.key import key_of
from provenbench.records.record import Record
from provenbench.study import columns
from provenbench.study.config import Import


class Foreign(BaseModel):
    """Part of another tool's JSON. Keys that we do not read may be there."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True)


class LeftOut(str):
    """Says what a file holds that is no figure."""


@dataclass
class Figure:
    tool: str
    system: str | None
    workload: str
    unit: str
    better: str | None
    statistic: str
    """What `reported` is, such as `mean`."""
    reported: float | None = None
    """None for a failure, or where only `processes` is known."""
    processes: list[list[float]] = field(default_factory=list)
    summary: dict[str, float] = field(default_factory=dict)
    status: str = "unverified"
    reason: str | None = None
    case: str = ""
    axes: dict[str, str] = field(default_factory=dict)
    metric: str | None = None
    flops: float | None = None
    device: str | None = None
    driver: str | None = None
    date: str | None = None
    label: str | None = None
    description: dict[str, str] = field(default_factory=dict)
    """Of the system."""
    details: dict[str, str] = field(default_factory=dict)


def as_record(figure: Figure, source: Import) -> Record:
    status, reason, unit = figure.status, figure.reason, figure.unit
    values = [v for samples in figure.processes for v in samples]
    values += [] if figure.reported is None else [figure.reported]
    if status == "unverified" and not values:
        status, reason = "crashed", reason or "the file has no value for it"
    elif status == "unverified" and units.is_time(unit) and max(values) <= 0:
        status, reason = "crashed", "its time is zero or less, which is how a failure is written"
    good, taken = status == "unverified", (*columns.LEADING, *columns.TRAILING)
    metric = figure.metric or ("time" if units.is_time(unit) else unit or "value")
    details = {"tool": figure.tool} | (
        {"reported": figure.statistic} | figure.details if good else {}
    )
    if good and not figure.processes and "median" not in figure.summary:
        details["samples"] = "none"  # so the row's median is the reported figure
    date = source.date or figure.date
    content: dict[str, Any] = {
        "target": source.target or figure.system or Path(source.file).stem,
        "workload": source.workload or figure.workload,
        "case": figure.case,
        "axes": {f"{n}_" if n in taken else n: as_typed(v) for n, v in figure.axes.items()},
        "label": source.label or figure.label,
        "date": date and iso_date(date),
        "status": status,
        "reason": None if good else reason,
        "device": source.device or figure.device,
        "driver": source.driver or figure.driver,
        "provenance": {"tool": figure.tool, "system": figure.description, "credit": source.credit},
        "metrics": {
            metric: {
                "unit": unit,
                "better": source.better or figure.better,
                "method": f"as {figure.tool} measures",
            }
        },
        "about": {"details": details, "flops": figure.flops},
        "processes": [{"samples": {metric: samples}} for samples in figure.processes if good],
        "reported": {metric: figure.reported} if good and figure.reported is not None else {},
        "summary": figure.summary if good else {},
    }
    if not content["target"].strip() or not content["workload"].strip():
        raise ValueError("a result has no name")
    basis = digest(
        [content[n] for n in ("target", "workload", "case", "metrics", "device", "driver")]
    )
    names: dict[str, Any] = {"id": digest(content)[:16], "basis": basis, "key": key_of(basis, {})}
    return Record(**content, **names, conditions={}, uses={}, protocol={}, warmup=None)


def iso_date(text: str) -> str:
    """A time with no zone is taken as UTC."""
    bases = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3, 1)
    year_first = bool(re.match(r"\s*\d{4}", text))
    try:
        one, other = (
            dateutil.parser.parse(text, default=base, dayfirst=bool(index) and not year_first)
            for index, base in enumerate(bases)
        )
    except (ValueError, OverflowError):
        raise ValueError(f"`{text[:40]}` is not a date; write it as 2026-06-30") from None
    if one.date() != other.date() or not re.search(r"\d{4}", text):
        raise ValueError(f"the date `{text[:40]}` can be read in two ways; write it as 2026-06-30")
    if one.hour != other.hour:
        return one.date().isoformat()
    return f"{(one.astimezone(datetime.UTC) if one.tzinfo else one):%Y-%m-%dT%H:%M:%SZ}"


def plain_facts(facts: dict[str, Any]) -> dict[str, str]:
    return {n: str(v) for n, v in facts.items() if isinstance(v, str | int | float) and v != ""}
