"""Everything that a figure shows, as plain values that pass between jobs as JSON."""

import dataclasses
import json
from dataclasses import dataclass
from typing import NamedTuple, Self


class Mark(NamedTuple):
    """One bar, or one point of a line."""

    label: str
    """The name of its bar or line."""
    hue: str
    """Bars of one hue share a colour. Lines take theirs from the label."""
    size: float | None
    value: float | None
    """None where the case failed or was skipped."""
    low: float | None
    high: float | None
    status: str
    current: bool
    disturbed: bool = False


class Trend(NamedTuple):
    """What a panel along commits adds. Its marks' sizes are places among the commits."""

    commits: list[str]
    """The short hash and the subject of each."""
    steps: list[tuple[int, float, bool]]
    """The place and the ratio of each step of any line, and whether one run measured both sides."""


class Panel(NamedTuple):
    title: str
    along: str | None
    """The axis that its lines run over. None for bars."""
    unit: str
    marks: list[Mark]
    trend: Trend | None = None


@dataclass(frozen=True)
class Chart:
    name: str
    """The stem of its files."""
    formats: list[str]
    title: str
    better: str | None
    caption: str
    """What is drawn, and its devices, drivers and dates, as plain text."""
    footer: list[str]
    across: int
    """How many panels there are in a row."""
    panels: list[Panel]

    def to_json(self) -> str:
        return json.dumps(vars(self)) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        chart = cls(**json.loads(text))
        panels = [
            Panel(title, along, unit, list(map(Mark._make, marks)), trend and Trend._make(trend))
            for title, along, unit, marks, trend in chart.panels
        ]
        return dataclasses.replace(chart, panels=panels)
