"""Turns a workload's axes into its cases."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from provenbench.model.axes import Axis, Value, as_text, as_typed
from provenbench.model.errors import Problem, suggest
from provenbench.model.placeholders import names_in
from provenbench.study import columns
from provenbench.study.config import WorkloadEntry
from provenbench.study.sources import Source

MAX_CASES = 100_000
COMPARATOR_AXIS = "implementation"
"""Cases that differ in this axis alone are comparators: measured together, drawn side by side."""

Complain = Callable[[tuple[str | int, ...], str], Problem]
"""Makes the error for a key below a workload's entry in the config."""


@dataclass(frozen=True)
class Case:
    """One combination of values for a workload's axes."""

    stated: dict[str, Value]
    """The axes that the config sets, in its order."""
    axes: dict[str, Value]
    """The axes that the table shows: the stated ones, and a shipped workload's defaults."""
    identity: dict[str, Value]
    """The axes that differ from their defaults, so stating a default makes no new case."""
    implied: dict[str, Value] = field(default_factory=dict)
    """The defaults of a user's class that `axes` leaves out."""

    @property
    def name(self) -> str:
        return case_name(self.stated)

    def name_without(self, axis: str | None) -> str:
        return case_name({name: value for name, value in self.stated.items() if name != axis})


def case_name(axes: Mapping[str, object]) -> str:
    """Format axes as in the column `case`: `shape=square-512,precision=fp32`."""
    return ",".join(f"{axis}={as_text(value)}" for axis, value in axes.items())


def axis_values(cases: Iterable[Case]) -> dict[str, list[str]]:
    """Return the values that each axis takes, as text."""
    values: dict[str, dict[str, None]] = {}
    for axis, value in (pair for case in cases for pair in case.axes.items()):
        values.setdefault(axis, {})[as_text(value)] = None
    return {axis: list(seen) for axis, seen in values.items()}


def with_short_hashes(text: str) -> str:
    """Shorten the commits in a case's name, for display."""
    return re.sub(r"\b([0-9a-f]{10})[0-9a-f]{30}\b", r"\1", text)


def axes_in_name(case: str, axes: Mapping[str, Value]) -> tuple[dict[str, Value], str]:
    """Split a case's name into the axes that appear in it, and the remaining text."""
    stated, rest = {}, f",{case},"
    for axis, value in axes.items():
        if (part := f",{axis}={as_text(value)},") in rest:
            stated[axis], rest = value, rest.replace(part, ",", 1)
    return stated, rest[1:-1]


def expand(entry: WorkloadEntry, source: Source, complain: Complain) -> list[Case]:
    """List a workload's cases: every entry of `cases` with every combination of `axes`."""
    count = len(entry.cases or [{}]) * math.prod(map(len, entry.axes.values()))
    if count > MAX_CASES:
        raise complain(("axes",), f"{count:,} cases, past the limit of {MAX_CASES:,}")

    build = entry.build
    texts = [entry.library, *([*build.command, build.source, build.ref] if build else [])]
    placeholders = {name for text in texts for name in names_in(text or "")}

    def read(axis: str, text: str, *place: str | int) -> Value:
        if axis in columns.FIXED:
            raise complain(place, "an axis may not take the name of a column of the results")
        if axis not in source.axes and not source.open and axis not in placeholders:
            raise complain(place, f"no such axis; {suggest(axis, source.axes)}")
        try:
            return source.axes.get(axis, Axis(as_typed)).read(text)
        except ValueError as error:
            raise complain(place, str(error)) from None

    product = {
        axis: [read(axis, text, "axes", axis, index) for index, text in enumerate(typed)]
        for axis, typed in entry.axes.items()
    }
    defaults = {name: a.default for name, a in source.axes.items() if a.default is not None}
    shown = defaults if "module" in source.locator else {}
    all_defaults = {
        a: v for a, v in defaults.items() if a in source.declaration.axes
    } | source.defaults
    cases: dict[str, Case] = {}
    for index, listed in enumerate(entry.cases or [{}]):
        if repeated := listed.keys() & product.keys():
            raise complain(("cases", index, min(repeated)), "this axis is under `axes` as well")
        point = {axis: read(axis, text, "cases", index, axis) for axis, text in listed.items()}
        for values in itertools.product(*product.values()):
            try:
                points = source.declaration.points(point | dict(zip(product, values, strict=True)))
            except ValueError as error:
                raise complain(("cases", index) if entry.cases else ("axes",), str(error)) from None
            count += len(points) - 1
            if count > MAX_CASES:
                raise complain(("axes",), f"past the limit of {MAX_CASES:,} cases")
            for stated in points:
                identity = {a: v for a, v in sorted(stated.items()) if v != defaults.get(a)}
                axes = shown | stated
                implied = {a: v for a, v in all_defaults.items() if a not in axes}
                cases.setdefault(repr(identity), Case(stated, axes, identity, implied))
    if not cases:
        raise complain(("axes",), "these values select no case")
    return list(cases.values())
