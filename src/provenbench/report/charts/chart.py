"""Everything that a figure shows. seaborn and the page both draw from it, and decide nothing."""

import functools
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

Form = Literal["bars", "dots", "lines", "trend", "ranks", "roofline"]
"""Bars and dots have their cases down the side, and their measure across."""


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
