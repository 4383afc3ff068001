"""Each target's sweeps by date, and what changed from one to the next."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from provenbench.provenance.key import differences
from provenbench.records.evidence import Entry
from provenbench.records.identity import stack_of
from provenbench.records.record import FAILURES, age_order


@dataclass(frozen=True)
class Run:
    """Consecutive records that share their target, day, label and stack."""

    target: str
    date: str | None
    label: str | None
    device: object
    driver: object
    records: dict[str, int]
    """The number of records in each evidence class."""
    failed: int
    changed: list[str]


def history_of(entries: Iterable[Entry]) -> Iterator[Run]:
    """Yield each target's runs, oldest first."""

    def run_of(entry: Entry) -> tuple[str, str, str | None, dict[str, object]]:
        record = entry.record
        return entry.target, (record.date or "")[:10], record.label, stack_of(record.conditions)

    last: dict[str, dict[str, object]] = {}
    ordered = sorted(entries, key=lambda entry: (entry.target, age_order(entry.record)))
    for (target, _, label, stack), run in itertools.groupby(ordered, run_of):
        group = list(run)
        newest = group[-1].record
        yield Run(
            target,
            newest.date,
            label,
            device=stack["device"] or newest.device,
            driver=stack["driver"] or newest.driver,
            records=dict(collections.Counter(entry.evidence for entry in group)),
            failed=sum(entry.record.status in FAILURES for entry in group),
            changed=differences(last.get(target, stack), stack),
        )
        last[target] = stack
