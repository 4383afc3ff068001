"""Each target's sweeps by date, and what changed from one to the next."""

import collections
import itertools
from collections.abc import Iterable

from provenbench.analysis.rows import Row
from provenbench.provenance.key import differences
from provenbench.records.evidence import Entry
from provenbench.records.record import FAILURES, age_order

_STACK = ("device", "driver", "compiler", "cpu", "kernel", "governor", "lock", "runtime")


def history_of(entries: Iterable[Entry]) -> list[Row]:
    """A row for each run of records that share their target, day, label and stack."""

    def run_of(entry: Entry) -> tuple[str, str, str | None, dict[str, object]]:
        record = entry.record
        stack = {name: record.conditions.get(name) for name in _STACK}
        return entry.target, (record.date or "")[:10], record.label, stack

    rows = []
    last: dict[str, dict[str, object]] = {}
    ordered = sorted(entries, key=lambda entry: (entry.target, age_order(entry.record)))
    for (target, _, label, stack), run in itertools.groupby(ordered, run_of):
        group = list(run)
        newest = group[-1].record
        rows.append(
            {
                "target": target,
                "date": newest.date,
                "label": label,
                "device": stack["device"] or newest.device,
                "driver": stack["driver"] or newest.driver,
                "records": dict(collections.Counter(entry.evidence for entry in group)),
                "failed": sum(entry.record.status in FAILURES for entry in group),
                "changed": differences(last.get(target, stack), stack),
            }
        )
        last[target] = stack
    return rows
