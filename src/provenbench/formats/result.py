"""One result as another tool gave it, and the record that it becomes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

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


def plain_facts(facts: Mapping[str, object]) -> dict[str, str]:
    """Return a JSON object's texts and numbers, as text."""
    return {n: str(v) for n, v in facts.items() if isinstance(v, str | int | float) and v != ""}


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
    """The benchmark's arguments, which its name may leave out."""


def as_record(result: ImportedResult, source: Import) -> Record:
    """Make a result's record. Its id is a digest, so importing it again changes nothing."""
    status, reason, unit = result.status, result.reason, result.unit
    values = [v for samples in result.processes for v in samples]
    values += [] if result.reported is None else [result.reported]
    if status == "unverified" and not values:
        status, reason = "crashed", reason or "the file has no value for it"
    elif status == "unverified" and units.is_time(unit) and max(values) <= 0:
        status, reason = "crashed", "its time is zero or less, which is how a failure is written"
    passed = status == "unverified"
    metric = result.metric or ("time" if units.is_time(unit) else unit or "value")
    details = {"tool": result.tool} | (
        {"reported": result.statistic} | result.details if passed else {}
    )
    if passed and not result.processes and "median" not in result.summary:
        details["samples"] = "none"  # so the row's median is the reported value
    target = source.target or result.system or Path(source.file).stem
    workload, date = source.workload or result.workload, source.date or result.date
    if not target.strip() or not workload.strip():
        raise ValueError("a result has no name")
    content: dict[str, object] = {
        "target": target,
        "workload": workload,
        "case": result.case,
        "axes": {f"{n}_" if n in columns.FIXED else n: as_typed(v) for n, v in result.axes.items()},
        "label": source.label or result.label,
        "date": date and iso_date(date),
        "status": status,
        "reason": None if passed else reason,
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
        "processes": [{"samples": {metric: samples}} for samples in result.processes if passed],
        "reported": {metric: result.reported} if passed and result.reported is not None else {},
        "summary": result.summary if passed else {},
    }
    basis = digest(
        [content[n] for n in ("target", "workload", "case", "metrics", "device", "driver")]
    )
    names = {"id": digest(content)[:16], "basis": basis, "key": key_of(basis, {})}
    if passed and result.arguments:  # outside the id, which an earlier release gave without them
        details["arguments"] = result.arguments
    unmeasured: dict[str, object] = {"conditions": {}, "uses": {}, "protocol": {}, "warmup": None}
    return Record.model_validate(content | names | unmeasured)
