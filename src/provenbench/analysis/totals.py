"""The total of a set of cases, such as a network's layers. It is derived, and never stored."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from provenbench.files.digests import digest
from provenbench.model.axes import Value
from provenbench.model.disturbance import DISTURBED
from provenbench.model.measurement import Description
from provenbench.records.evidence import Entry, Line
from provenbench.records.record import Process, age_order

L = TypeVar("L", bound=Line)


def with_totals(lines: Iterable[L]) -> Iterator[L | Entry]:
    """Yield the lines, and a total after each line that completes a set.

    A member's `about["total"]` names the axis that the set runs over, and how many values it has.
    A set with a missing or failed member has no total.
    """
    sets: dict[str, dict[object, Entry]] = {}
    for line in lines:
        yield line
        if not isinstance(line, Entry) or line.evidence == "excluded":
            continue
        record = line.record
        if record.status == "ok" and "total" in record.about:
            axis, count = record.about["total"]
            rest = {name: value for name, value in record.identity.items() if name != axis}
            # Current cases may differ in their uses, since all of those uses still hold.
            run = None if line.evidence == "current" else (record.label, record.uses)
            conditions = record.conditions | {"case": rest}
            where = line.target, line.evidence, record.workload, record.device
            name = digest([where, run, conditions])
            sets.setdefault(name, {})[record.axes[axis]] = line
            if len(sets[name]) == count:
                yield _total(list(sets.pop(name).values()), axis)


def _total(members: Sequence[Entry], axis: str) -> Entry:
    records = [member.record for member in members]
    newest = max(records, key=age_order)
    count = min(len(record.processes) for record in records)
    ranked = [_ranked([p.samples["time"] for p in r.processes], count) for r in records]
    controls = [process.control_ms for process in newest.processes]
    processes = [
        Process(samples={"time": [sum(times)]}, control_ms=control)
        for times, control in zip(zip(*ranked, strict=True), controls, strict=False)
    ]
    axes = newest.axes | {axis: "total"}
    case = newest.case.replace(f"{axis}={newest.axes[axis]}", f"{axis}=total")
    flops = sum(record.about.get("flops") or 0 for record in records) or None
    operations = sum(record.about.get("operations") or 0 for record in records) or None
    ids = sorted(record.id for record in records)
    details: dict[str, Value] = {"sum_of": len(ids)}
    if disturbed := sum(DISTURBED in record.about.get("details", {}) for record in records):
        details[DISTURBED] = f"{disturbed} of {len(records)} cases"
    changes = {
        "id": digest(ids)[:16],
        "key": digest(sorted(record.key for record in records)),
        "case": case,
        "axes": axes,
        "conditions": newest.conditions | {"case": newest.identity | {axis: "total"}},
        "about": Description(flops=flops, operations=operations, sums=ids, details=details),
        "warmup": None,
        "processes": processes,
        "set_aside": None,
        "session": newest.session if len({r.session for r in records}) == 1 else None,
    }
    return Entry(newest.model_copy(update=changes), members[0].target, members[0].evidence)


def _ranked(processes: Sequence[Sequence[float]], count: int) -> list[float]:
    """Return `count` of the processes' medians in order, keeping their median and extremes.

    Summed rank by rank, they give the sum of the medians, and an interval that allows for all the
    cases erring the same way.
    """
    medians = sorted(map(statistics.median, processes))
    if len(medians) == count:
        return medians
    side, middle = (count - 1) // 2, [statistics.median(medians)] * (2 - count % 2)
    return [*medians[:side], *middle, *medians[len(medians) - side :]]
