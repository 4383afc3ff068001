"""Everything that a figure shows. seaborn and the page both draw from it, and decide nothing."""

import collections
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

Form = Literal["bars", "dots", "lines", "trend", "ranks", "roofline"]
"""Bars and dots have their cases down the side, and their measure across."""
COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
"""Petroff's ten colours, which survive colour blindness (arXiv:2107.02270)."""


class Scale(NamedTuple):
    label: str
    low: float
    high: float
    log: bool
    ticks: list[tuple[float, str]]


class Series(NamedTuple):
    name: str
    colour: str
    marker: int | None
    """The number of the points' shape, from 0. None for a line without points."""
    dashed: bool = False
    joined: bool = True


class Mark(NamedTuple):
    """One bar, or one point."""

    series: int
    x: float
    """For bars and dots, the number of the case, from 0."""
    value: float | None
    """None where the case failed."""
    low: float | None = None
    high: float | None = None
    text: str = ""
    hollow: bool = False
    result: str = ""
    """The record's id and the metric, by which the page opens the result."""


class Callout(NamedTuple):
    """A name beside a roofline, with a line to its point."""

    text: str
    x: float
    value: float
    height: float
    """Where the name stands, as a share of the panel's height."""


class Panel(NamedTuple):
    title: str
    form: Form
    x: Scale
    y: Scale
    marks: list[Mark]
    steps: list[tuple[float, str]]
    """Upright lines in a trend, with their labels."""
    callouts: list[Callout]


@dataclass(frozen=True)
class Chart:
    name: str
    """The name of the chart's files, without a suffix."""
    workload: str | None
    title: str
    subtitle: str
    has_legend: bool
    series: list[Series]
    panels: list[Panel]
    footer: list[str]
    """What is drawn, what to beware of, and the devices, drivers and dates."""
    across: int = 1
    """How many panels there are in a row."""
    reference: float | None = None
    """The value at which a line crosses every panel."""
    inches: list[float] | None = None
    formats: tuple[str, ...] = ("png", "svg")

    @property
    def caption(self) -> str:
        sentences = [f"{self.title}: {self.subtitle}", *self.footer]
        return " ".join(f"{sentence.removesuffix('.')}." for sentence in sentences)

    def to_json(self) -> str:
        return _adapter().dump_json(self).decode() + "\n"

    @staticmethod
    def from_json(text: str) -> "Chart":
        return _adapter().validate_json(text)


@functools.cache
def _adapter() -> TypeAdapter[Chart]:
    return TypeAdapter(Chart)


class Palette:
    """Gives each comparator one colour, for every figure of a study."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._uses = collections.Counter[str]()

    def colours(self, names: Iterable[str]) -> dict[str, str]:
        """Colour the names in one chart. A new name gets the least used of the free colours."""
        names = list(dict.fromkeys(names))
        taken = {self._given[name] for name in names if name in self._given}
        for name in (name for name in names if name not in self._given):
            colour = min(COLOURS, key=lambda colour: (colour in taken, self._uses[colour]))
            self._given[name] = colour
            self._uses[colour] += 1
            taken.add(colour)
        return {name: self._given[name] for name in names}
