"""One result as another tool gave it, and the record that it becomes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from provenbench.files.digests import digest
from provenbench.formats.dates import iso_date
from provenbench.model import units
from provenbench.model.axes import as_typed
from provenbench.model.facts import Provenance
from provenbench.provenance.key import key_of
from provenbench.records.record import Record
from provenbench.study import columns
from provenbench.study.config import Import


class ToolJson(BaseModel):
    """A part of another tool's JSON. Keys that are not declared are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True)


class Remark(str):
    """Something that a user should know about an imported file."""

    @property
    def line(self) -> str:
        return str(self)


class LeftOut(Remark):
    """A description of something in a file that cannot be imported as a result."""

    @property
    def line(self) -> str:
        return f"left out: {self}"


@dataclass
class ImportedResult:
    """One metric of one case on one system, in the other tool's terms."""

    tool: str
    system: str | None
    workload: str
    unit: str
    better: str | None
    statistic: str
    """Which statistic `reported` is, such as `mean`."""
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
    """The other tool's description of the system."""
    details: dict[str, str] = field(default_factory=dict)
    arguments: str = ""
    """What the benchmark was run with, where its name need not say."""


def as_record(result: ImportedResult, source: Import) -> Record:
    """Make a result's record. Its id is a digest, so importing it again changes nothing."""
    status, reason, unit = result.status, result.reason, result.unit
    values = [v for samples in result.processes for v in samples]
    values += [] if result.reported is None else [result.reported]
    if status == "unverified" and not values:
        status, reason = "crashed", reason or "the file has no value for it"
    elif status == "unverified" and units.is_time(unit) and max(values) <= 0:
        status, reason = "crashed", "its time is zero or less, which is how a failure is written"
    good, taken = status == "unverified", columns.FIXED
    metric = result.metric or ("time" if units.is_time(unit) else unit or "value")
    details = {"tool": result.tool} | (
        {"reported": result.statistic} | result.details if good else {}
    )
    if good and not result.processes and "median" not in result.summary:
        details["samples"] = "none"  # so the row's median is the reported value
    date = source.date or result.date
    content: dict[str, Any] = {
        "target": source.target or result.system or Path(source.file).stem,
        "workload": source.workload or result.workload,
        "case": result.case,
        "axes": {f"{n}_" if n in taken else n: as_typed(v) for n, v in result.axes.items()},
        "label": source.label or result.label,
        "date": date and iso_date(date),
        "status": status,
        "reason": None if good else reason,
        "device": source.device or result.device,
        "driver": source.driver or result.driver,
        "provenance": Provenance(tool=result.tool, system=result.description, credit=source.credit),
        "metrics": {
            metric: {
                "unit": unit,
                "better": source.better or result.better,
                "method": f"as {result.tool} measures",
            }
        },
        "about": {"details": details, "flops": result.flops},
        "processes": [{"samples": {metric: samples}} for samples in result.processes if good],
        "reported": {metric: result.reported} if good and result.reported is not None else {},
        "summary": result.summary if good else {},
    }
    if not content["target"].strip() or not content["workload"].strip():
        raise ValueError("a result has no name")
    basis = digest(
        [content[n] for n in ("target", "workload", "case", "metrics", "device", "driver")]
    )
    names: dict[str, Any] = {"id": digest(content)[:16], "basis": basis, "key": key_of(basis, {})}
    if good and result.arguments:  # outside the id, which an earlier release gave without them
        details["arguments"] = result.arguments
    return Record(**content, **names, conditions={}, uses={}, protocol={}, warmup=None)


def plain_facts(facts: dict[str, Any]) -> dict[str, str]:
    return {n: str(v) for n, v in facts.items() if isinstance(v, str | int | float) and v != ""}
