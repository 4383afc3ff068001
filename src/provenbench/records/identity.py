"""Decides which records are of one case, and which come from one stack."""

import collections
from collections.abc import Callable, Iterable, Mapping

from provenbench.model.axes import Value, as_text
from provenbench.model.facts import GpuSettings
from provenbench.records.record import Record

CaseKey = tuple[tuple[str, str], ...]
HARDWARE = ("device", "pci", "cpu")
STACK = (
    *("device", "pci", "driver", "compiler", "cpu", "usable cpus"),
    *("kernel", "governor", "lock", "runtime", "cpu boost", *GpuSettings.__annotations__),
)
"""The conditions that describe hardware and system software."""


def key_of_values(values: Mapping[str, Value], without: str | None = None) -> CaseKey:
    """Return a key that is equal for values that read the same, apart from the axis `without`."""
    return tuple(sorted((n, as_text(value)) for n, value in values.items() if n != without))


def case_keys(records: Iterable[Record], without: str | None = None) -> Callable[[Record], CaseKey]:
    """Make a function that gives equal keys to records of the same case.

    A default is part of a case. It enters the key only where the workload's records disagree
    about it, so that a record from before an axis existed is still one case with that axis's
    default.
    """
    defaults: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    chosen: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    for record in records:
        identity = record.identity
        for name, value in record.values.items():
            (chosen if name in identity else defaults)[record.workload, name].add(as_text(value))
    disputed = {axis for axis, seen in defaults.items() if len(seen) > 1 or seen & chosen[axis]}

    def key(record: Record) -> CaseKey:
        kept = {n: v for n, v in record.values.items() if (record.workload, n) in disputed}
        return key_of_values(kept | record.identity, without)

    return key


def is_same_result(a: Record, b: Record) -> bool:
    """Return whether two records hold the same values, as two imports of one file do."""
    fields = ("status", "metrics", "processes", "reported", "device", "driver")
    return all(getattr(a, name) == getattr(b, name) for name in fields)


def stack_of(conditions: Mapping[str, object], names: tuple[str, ...] = STACK) -> dict[str, object]:
    """Return a record's stack, or the part of it in `names`."""
    return {name: conditions.get(name) for name in names}
