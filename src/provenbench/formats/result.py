"""One result as another tool gave it, and the record that it becomes, with its date in UTC."""

import datetime
import re
from dataclasses import dataclass, field
from pathlib import Path

import dateutil.parser

from provenbench.files.digests import digest
from provenbench.model import units
from provenbench.model.axes import as_typed
from provenbench.model.facts import Provenance
from provenbench.provenance.key import key_of
from provenbench.records.record import Record
from provenbench.study import columns
from provenbench.study.config import Import

# Only names that have one meaning in practice: CST, IST and BST have several.
_HOURS_EAST = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4, "WET": 0}
_HOURS_EAST |= {"WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
# dateutil reads `UTC+2` as POSIX does, as two hours west. Without the name it is two hours east.
_NAME_BEFORE_OFFSET = re.compile(
    r"(:\d\d(?:[.,]\d+)?\s*(?:[ap]m\s*)?|\d\s*(?:[ap]m|h|h\d\dm?)\s+)(?![ap]m)[a-z]{2,5}\s*(?=[-+]\d)",
    re.I,
)


class Remark(str):
    """What a user should know about a file. It starts with `warning:` or `left out:`."""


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
    details = {"tool": result.tool}
    if passed:
        details |= {"reported": result.statistic} | result.details
    if passed and not result.processes and "median" not in result.summary:
        details["samples"] = "none"  # so the row's median is the reported value
    target = source.target or result.system or Path(source.file).stem
    workload, date = source.workload or result.workload, source.date or result.date
    if not target.strip() or not workload.strip():
        raise ValueError("a result has no name")
    better, method = source.better or result.better, f"as {result.tool} measures"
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
        "metrics": {metric: {"unit": unit, "better": better, "method": method}},
        "about": {"details": details, "flops": result.flops},
        "processes": [{"samples": {metric: samples}} for samples in result.processes if passed],
        "reported": {metric: result.reported} if passed and result.reported is not None else {},
        "summary": result.summary if passed else {},
    }
    identifying = "target", "workload", "case", "metrics", "device", "driver"
    basis = digest([content[name] for name in identifying])
    names = {"id": digest(content)[:16], "basis": basis, "key": key_of(basis, {})}
    if passed and result.arguments:  # outside the id, which an earlier release gave without them
        details["arguments"] = result.arguments
    unmeasured: dict[str, object] = {"conditions": {}, "uses": {}, "protocol": {}, "warmup": None}
    return Record.model_validate(content | names | unmeasured)


class _UnknownZone(Exception):
    """A time zone's name that does not settle its offset."""


def iso_date(text: str) -> str:
    """Rewrite a date in ISO 8601, and refuse an ambiguous date. A time with no zone is UTC."""
    # Two parses with different defaults and day orders agree only if the text settles the date.
    bases = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3, 1)
    year_first = bool(re.match(r"\s*\d{4}", text))
    plain = _NAME_BEFORE_OFFSET.sub(r"\1", text.replace("−", "-"))
    try:
        first, second = (
            dateutil.parser.parse(
                plain, default=base, dayfirst=bool(index) and not year_first, tzinfos=_zone
            )
            for index, base in enumerate(bases)
        )
        in_utc = first.astimezone(datetime.UTC) if first.tzinfo else first
    except _UnknownZone as name:
        raise ValueError(
            f"the time zone `{name}` is unknown or has several meanings; write its offset, as "
            "2026-06-30 14:05+02:00"
        ) from None
    except (ValueError, OverflowError):
        raise ValueError(f"`{text[:40]}` is not a date; write it as 2026-06-30") from None
    if first.date() != second.date() or not re.search(r"\d{4}", text):
        raise ValueError(f"the date `{text[:40]}` can be read in two ways; write it as 2026-06-30")
    return first.date().isoformat() if first.hour != second.hour else f"{in_utc:%Y-%m-%dT%H:%M:%SZ}"


def _zone(name: str | None, seconds_east: int | None) -> datetime.tzinfo | None:
    if seconds_east is not None:
        return datetime.timezone(datetime.timedelta(seconds=seconds_east))
    if name is None:
        return None
    if name not in _HOURS_EAST:
        raise _UnknownZone(name)
    return datetime.timezone(datetime.timedelta(hours=_HOURS_EAST[name]))
