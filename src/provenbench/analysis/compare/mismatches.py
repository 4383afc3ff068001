"""Finds why two results cannot be compared."""

import re
import shlex
from collections.abc import Iterator

from provenbench.analysis.points import Point
from provenbench.model.axes import as_text
from provenbench.records.record import Record

_STATISTICS = {"min": "minimum", "mean|avg|average": "mean", "median|p50": "median"}


def mismatch(a: Point, b: Point, axis: str | None, *, same_work: bool) -> str | None:
    """Say how A and B differ in their work or their method. `axis` is meant to differ."""
    for what, in_a, in_b in _differences(_method(a), _method(b)):
        return f"the {what} differs: {in_a} in A, {in_b} in B"
    if same_work:
        return None
    for difference in _other_work(a.record, b.record, axis):
        return f"{difference}; `--same-work` says that it does not"
    return None


def _other_work(a: Record, b: Record, axis: str | None) -> Iterator[str]:
    values_a, values_b = ({n: as_text(v) for n, v in r.values.items() if n != axis} for r in (a, b))
    chosen = a.identity.keys() | b.identity.keys()
    for name in values_a | values_b:
        # A default that only one side knows belongs to an axis that was added since.
        is_known = name in chosen or (name in values_a and name in values_b)
        if is_known and values_a.get(name) != values_b.get(name):
            in_a, in_b = (side.get(name, "none") for side in (values_a, values_b))
            yield f"the case differs: {name} is {in_a} in A, {in_b} in B"
    if None in (a.implied, b.implied) and _was_edited(a, b):
        yield "the class was edited and a record lacks its defaults, so the case may differ"
    for what, _, _ in _differences(_declared_work(a), _declared_work(b)):
        yield f"the work ({what}) differs"


def _was_edited(a: Record, b: Record) -> bool:
    """Return whether a user's Python workload changed. A shipped one's axes hold its defaults."""
    files = (use for use in a.uses.keys() & b.uses.keys() if re.fullmatch(r"file:.*\.py", use))
    return "source" in a.conditions and any(a.uses[use] != b.uses[use] for use in files)


def _differences(a: dict[str, object], b: dict[str, object]) -> list[tuple[str, object, object]]:
    return [(n, a[n], b[n]) for n in a if None not in (a[n], b[n]) and a[n] != b[n]]


def _method(point: Point) -> dict[str, object]:
    conditions, about = point.record.conditions, point.record.about
    return {
        "unit": point.metric.unit,
        "better direction": point.metric.better,
        "timing method": point.metric.method,
        "timing method (the cache)": conditions.get("protocol cache"),
        "timing method (warm-up calls)": conditions.get("protocol rehearse"),
        "timing method's version": conditions.get("method"),
        "statistic": _statistic(point.record),
        "work (operations)": None
        if point.record.is_imported  # there it is derived from a rounded rate
        else about.get("flops") or about.get("operations"),
        "work (bytes)": None if about.get("flops") else about.get("bytes"),
        "work (steps)": about.get("work"),
        "work (operands)": about.get("operands"),
    }


def _statistic(record: Record) -> str | None:
    """Name the statistic that stands in for the median of an import, if its file says."""
    details = record.about.get("details", {})
    if not record.is_imported or record.processes:
        return None
    said = "median" if "median" in record.summary else str(details.get("reported"))
    return next((name for words, name in _STATISTICS.items() if re.match(words, said)), None)


def _declared_work(record: Record) -> dict[str, object]:
    command = record.conditions.get("command")
    return {
        "the command's arguments": command and shlex.split(str(command))[1:],
        "the benchmark's arguments": record.about.get("details", {}).get("arguments")
        if record.is_imported
        else None,
        "the check": record.conditions.get("check"),
        "the reference": record.about.get("reference"),
    }
