"""Decides which axes run along a chart, which are told apart by colour, and which by panel."""

from collections.abc import Sequence
from typing import NamedTuple

from provenbench.analysis.compare.rankings import TARGET
from provenbench.analysis.points import grouped
from provenbench.report.charts.chart import Form
from provenbench.report.charts.colours import COLOURS
from provenbench.report.charts.readings import Reading, label_of, varying
from provenbench.study.figures import FigureEntry

LEAST_POINTS = 3
"""Fewer sizes, or commits, are drawn as bars."""
_TALL, _MOST_SPLIT = 24, 6
"""Panels of more bars than the first are split by an axis, into at most the second."""


class Roles(NamedTuple):
    form: Form
    x: list[str]
    hue: list[str]
    col: list[str]


def roles_of(readings: Sequence[Reading], compared: Sequence[str], figure: FigureEntry) -> Roles:
    """Give every axis that varies a role: the one that `figure` chooses, or the usual one."""
    taken = figure.x, figure.hue, figure.col
    free = [axis for axis in varying([r.at for r in readings]) if axis not in taken]
    along = figure.x or next((axis for axis in free if _is_commits(readings, axis)), None)
    hue = figure.hue or next((a for a in compared if a in free and a != along), None)
    along = along or _size_axis(readings, [axis for axis in free if axis != hue], free, taken)
    free = [axis for axis in free if axis not in (along, hue)]
    form = _form(readings, along)
    if not hue and form == "lines" and free and _count(readings, free[-1:]) <= len(COLOURS):
        hue = free.pop()

    x, hues, col = ([axis] if axis else [] for axis in (along, hue, figure.col))
    if figure.col:
        (x if form == "bars" else hues).extend(free)
    elif along:
        col = free
    else:
        x, col = [a for a in free if a != TARGET], [a for a in free if a == TARGET]
    if len(x) > 1 and not figure.col and len(readings) > _TALL * _count(readings, col):
        fewest = min(x, key=lambda axis: _count(readings, [axis]))
        if _count(readings, [*col, fewest]) <= _MOST_SPLIT:
            x, col = [axis for axis in x if axis != fewest], [*col, fewest]
    if _count(readings, hues) > len(COLOURS) and not figure.hue:
        return Roles("bars", [], hues, x + col)  # each bar is named, since colours repeat
    return Roles(form, x, hues, col)


def _form(readings: Sequence[Reading], along: str | None) -> Form:
    if along and _is_commits(readings, along):
        return "trend"
    is_size = along and _is_numeric(readings, along) and _count(readings, [along]) > 1
    return "lines" if is_size else "bars"


def _size_axis(
    readings: Sequence[Reading], axes: list[str], free: list[str], taken: Sequence[str | None]
) -> str | None:
    """Find the numeric axis that gives the longest lines, if they are long enough."""

    def length(axis: str) -> float:
        others = [other for other in (*free, *taken) if other and other != axis]
        return len(readings) / _count(readings, others)

    longest = max((a for a in axes if _is_numeric(readings, a)), key=length, default=None)
    return longest if longest and length(longest) > LEAST_POINTS - 1 else None


def _is_numeric(readings: Sequence[Reading], axis: str) -> bool:
    return all(type(reading.at.get(axis)) in (int, float) for reading in readings)


def _is_commits(readings: Sequence[Reading], axis: str) -> bool:
    revisions = [reading.point.row.revision for reading in readings]
    if not all(revision and revision.axis == axis for revision in revisions):
        return False
    return len({revision.commit for revision in revisions if revision}) >= LEAST_POINTS


def _count(readings: Sequence[Reading], axes: Sequence[str]) -> int:
    return len(grouped(readings, lambda reading: label_of(reading.at, axes)))
