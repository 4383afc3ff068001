"""Turns a workload's axes into its cases, and checks the config's texts against those cases."""

import itertools
import math
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.model import placeholders
from provenbench.model.axes import Axis, Value, as_text, as_typed
from provenbench.model.errors import Problem, suggest, warn_once
from provenbench.model.placeholders import names_in
from provenbench.model.suites import BENCHMARK_AXIS
from provenbench.study import columns
from provenbench.study.config import WorkloadEntry
from provenbench.study.document import Document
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

    def with_benchmark(self, name: str) -> "Case":
        """Return the case of one benchmark of the suite that this case runs."""
        axis = {BENCHMARK_AXIS: name}
        identity = dict(sorted((self.identity | axis).items()))
        return Case(axis | self.stated, axis | self.axes, identity, self.implied)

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


def spaced(case: str) -> str:
    """Put a space between the axes of a case's name, for display. Their values stay as they are."""
    return re.sub(r",(?=[\w.-]+=)", ", ", case)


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
    texts = [entry.library, *(build.texts if build else []), *entry.env.values()]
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
    declared = {a: v for a, v in defaults.items() if a in source.declaration.axes}
    all_defaults = declared | source.defaults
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


_RUN_TIME_PLACEHOLDERS = ("study", "build", *placeholders.DEVICE)
_Text = tuple[tuple[str, ...], str, Sequence[str]]
_SEVERAL_VALUES = re.compile(r".*, .*|[\d.]+([,; ]+[\d.]+)+")


def check_texts(entry: WorkloadEntry, cases: list[Case], root: Path, complain: Complain) -> None:
    """Raise a Problem for an unknown placeholder, or for a file that the study does not have."""
    stated = [case.stated.keys() for case in cases]
    axes = set(stated[0]).intersection(*stated)
    if taken := set().union(*stated) & {*_RUN_TIME_PLACEHOLDERS, "stdout", "source"}:
        raise complain(("axes", min(taken)), "an axis may not take the name of a placeholder")
    for place, text, allowed in _texts(entry):
        for name in placeholders.names_in(text):
            if name == "build" and not entry.build:
                raise complain(place, "`{build}` needs a `build` step")
            if name not in (*axes, *allowed):
                why = f"`{{{name}}}` is not an axis of every case, nor a placeholder here"
                hint = suggest(name, [*sorted(axes), *allowed])
                raise complain(place, f"{why}; {hint} To mean the braces, double them")
    for word in entry.command or []:
        if word[:2] == "{*" and (axis := word[2:-1]) in axes:
            for value in {str(case.stated[axis]) for case in cases}:
                try:
                    shlex.split(value)[0]
                except (ValueError, IndexError):
                    why = f"`{value}` cannot be split into words"
                    raise complain(("axes", axis), why) from None
    if set(placeholders.names_in(entry.cwd or "")) - {"study", "build"}:
        raise complain(("cwd",), "it takes only `{study}` and `{build}`")
    files: list[tuple[tuple[str, ...], str | None]]
    files = [(("check", "against"), check.against) for check in entry.check or []]
    files += [(("library",), entry.library), (("cwd",), entry.cwd)]
    if (
        not entry.prepare and not entry.working_folder
    ):  # with either, the file may be created or elsewhere
        files.append((("stdin",), entry.stdin))
    # A study from a bundle has copies of its revisions in place of the repository.
    if entry.build and not (root / "revisions").is_dir():
        files.append((("build", "source"), entry.build.source))
    for place, path in files:
        names = {placeholders.fill(path, c.stated | {"study": "."}) for c in cases if path}
        for name in sorted(names):
            if "{build}" not in name and not (root / name).exists():
                raise complain(place, f"no such file or folder `{name}` in the study")


def placeholders_of(entry: WorkloadEntry) -> set[str]:
    """Return the names in braces that can reach a command: all but those that read its output."""
    texts = (
        text for place, text, _ in _texts(entry) if place[0] not in ("check", "metric", "keep")
    )
    return {name for text in texts for name in names_in(text)}


def _texts(entry: WorkloadEntry) -> Iterator[_Text]:
    """Yield each text with its config key and the placeholders that it may use besides the axes."""
    yield from ((("command",), word, _RUN_TIME_PLACEHOLDERS) for word in entry.command or [])
    yield from ((("prepare",), word, _RUN_TIME_PLACEHOLDERS) for word in entry.prepare or [])
    yield from ((("env", name), text, ("study", "build")) for name, text in entry.env.items())
    yield ("ranks",), entry.ranks or "", ()
    yield ("cwd",), entry.cwd or "", ("study", "build")
    yield ("stdin",), entry.stdin or "", ("study", "build")
    yield from ((("keep",), pattern, ()) for pattern in entry.keep)
    yield ("library",), entry.library or "", ("study", "build")
    yield ("confirm_device",), entry.confirm_device or "", _RUN_TIME_PLACEHOLDERS
    for rule in (entry.metric or entry.metrics or {}).values():
        yield ("metric",), rule.pattern or "", _RUN_TIME_PLACEHOLDERS
    for check in entry.check or []:
        yield ("check", "stdout"), check.stdout or "", _RUN_TIME_PLACEHOLDERS
        yield ("check", "file"), check.file or "", ("study", "build")
        yield ("check", "against"), check.against or "", ("study", "build")
        for word in check.command or []:
            yield ("check", "command"), word, (*_RUN_TIME_PLACEHOLDERS, "stdout")
    if build := entry.build:
        for step, words in (("command", build.command), ("test", build.test)):
            for word in words:
                yield ("build", step), word, ("study", "build", "source", "python")
        yield ("build", "source"), build.source or "", ("study",)
        yield ("build", "ref"), build.ref or "", ()


def warn_of_likely_mistakes(
    name: str, entry: WorkloadEntry, source: Source, document: Document
) -> None:
    """Warn of repeated values and cases, and of a list without its brackets."""

    def read(axis: str, text: str) -> str:
        return repr(source.axes.get(axis, Axis(as_typed)).read(text))

    def warn(why: str, *place: str | int) -> None:
        warn_once(f"warning: {document.problem(('workloads', name, *place), why)}")

    for axis, texts in entry.axes.items():
        first = "workloads", name, "axes", axis, 0
        is_list = any(first in layer.lines for layer in (document, *document.overlays))
        if not is_list and _SEVERAL_VALUES.fullmatch(texts[0]):
            why = f'`{texts[0]}` is one value; write several in brackets, or one as ["{texts[0]}"]'
            warn(why, "axes", axis)
        repeat = _first_repeat([read(axis, text) for text in texts])
        warnings = [f"`{texts[index]}` is repeated, and makes one case" for index in repeat]
        pairs = map(",".join, itertools.pairwise(texts))
        if any(re.fullmatch(r"[1-9]\d{0,2},0\d\d", pair) for pair in pairs):
            warnings.append("a comma separates values, so write 1000 and not 1,000")
        if warnings:
            warn("; ".join(warnings), "axes", axis, *repeat)
    cases = [sorted((a, read(a, text)) for a, text in case.items()) for case in entry.cases or []]
    for index in _first_repeat(list(map(repr, cases))):
        warn("this case is repeated, and is measured once", "cases", index)


def _first_repeat(values: Sequence[str]) -> list[int]:
    """Return the index of the first value that repeats an earlier one, as a list of one or none."""
    first: dict[str, int] = {}
    return [n for n, value in enumerate(values) if first.setdefault(value, n) != n][:1]
