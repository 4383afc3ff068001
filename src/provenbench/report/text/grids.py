"""The result of `bench` or `judge` at several points: one table, with an answer for all of them."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from provenbench.analysis.compare.side_by_side import SideBySide, name_of
from provenbench.analysis.points import grouped
from provenbench.model.axes import PASS_AXIS, Value, as_text
from provenbench.model.judging import BASELINES, REFERENCE
from provenbench.model.measurement import FailureStatus
from provenbench.model.numerals import rounded
from provenbench.report.text import timings
from provenbench.report.text.context import claim_of
from provenbench.report.text.displays import Display

_MOST_NAMED_POINTS, _MOST_REASONS = 3, 2
_FAILURES = tuple(f"{status}: " for status in get_args(FailureStatus))


class PointTable(NamedTuple):
    """The sides that were compared at one point of some axes."""

    axes: Mapping[str, Value]
    compared: SideBySide

    @property
    def name(self) -> str:
        return point_name(self.axes)


def point_name(axes: Mapping[str, Value]) -> str:
    """Name a point as `n=1024, dtype=float32, backward`."""
    return ", ".join(f"{v}" if a == PASS_AXIS else f"{a}={as_text(v)}" for a, v in axes.items())


def display_of(tables: Sequence[PointTable]) -> Display:
    if not tables[0].axes:
        return timings.display_of(tables[0].compared)
    has_both_clocks = len({table.compared.clock for table in tables if table.compared.passed}) > 1
    lines = [
        {axis: as_text(value) for axis, value in table.axes.items()}
        | cells
        | ({"clock": table.compared.clock} if has_both_clocks else {})
        for table in tables
        for cells in timings.lines_of(table.compared)
    ]
    *sentences, last = _answers(tables)
    return timings.as_display(lines, [*_remarks(tables), *sentences], last)


def _remarks(tables: Sequence[PointTable]) -> Iterator[str]:
    """Yield each stack, and each reason and note with the sides and points that have it."""
    by_device = grouped((s.row for t in tables for s in t.compared.sides), lambda row: row.device)
    yield from map(claim_of, by_device.values())
    remarked = (
        (remark, name, table.name)
        for table in tables
        for remark, names in timings.sides_by_remark(table.compared).items()
        for name in names
    )
    shown = collections.Counter[str]()
    for (remark, name), found in grouped(remarked, lambda each: each[:2]).items():
        shown[name] += (is_reason := remark.startswith(_FAILURES))
        if is_reason and shown[name] > _MOST_REASONS:
            continue
        where = "; ".join(point for _, _, point in found)
        if len(found) > _MOST_NAMED_POINTS:
            where = f"{len(found)} of {len(tables)} points"
        yield f"`{name}`{'' if len(found) == len(tables) else f' ({where})'}: {remark}"
    for name, count in shown.items():
        if count > _MOST_REASONS:
            yield f"`{name}` has {count - _MOST_REASONS} more reasons, in the column `reason`"


def _answers(tables: Sequence[PointTable]) -> Iterator[str]:
    for timed_pass, alike in grouped(tables, lambda table: table.axes.get(PASS_AXIS)).items():
        if len(alike) == 1:
            sentences = timings.answers(alike[0].compared)
        elif alike[0].compared.is_judged:
            sentences = list(_how_each_did([table.compared for table in alike]))
        else:
            sentences = [_which_is_fastest([table.compared for table in alike])]
        for sentence in sentences:
            lowered = sentence[0].lower() + sentence[1:]
            yield f"{str(timed_pass).capitalize()} pass: {lowered}" if timed_pass else sentence


def _span(ratios: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{rounded(ratio)}×" for ratio in (min(ratios), max(ratios))))


def _clocks(points: Sequence[SideBySide]) -> str:
    return " or ".join(sorted({compared.clock for compared in points if compared.passed}))


def _which_is_fastest(points: Sequence[SideBySide]) -> str:
    """Count the points at which each function is surely faster than all the others."""
    leads: dict[str, list[float]] = {}
    contested = [compared for compared in points if compared.fastest[1:]]
    for compared in contested:
        lead = compared.ratio(*compared.fastest[:2])
        if lead and lead.ratio and lead.verdict == "worse":
            leads.setdefault(name_of(compared.fastest[0]), []).append(lead.ratio)
    winners = sorted(leads.items(), key=lambda pair: -len(pair[1]))
    parts = [
        f"`{name}` is fastest at {len(ratios)} of {len(points)} points "
        f"({_span(ratios)} as fast as the next)"
        for name, ratios in winners
    ]
    if close := len(contested) - sum(map(len, leads.values())):
        parts.append(f"no function is clearly fastest at {close} of {len(points)} points")
    sides = [side for compared in points for side in compared.sides]
    timed = sum(len(compared.passed) for compared in points)
    count = f"{timed} of {len(sides)} results passed."
    if not parts:
        return count
    sentence = f"By {_clocks(contested)} time, {'; '.join(parts)}."
    return sentence if timed == len(sides) else f"{sentence} {count}"


def _how_each_did(points: Sequence[SideBySide]) -> Iterator[str]:
    names = list(map(name_of, points[0].sides))
    for name in [name for name in names if name not in BASELINES] or names[-1:]:
        passed = [compared for compared in points if name in map(name_of, compared.passed)]
        ratios = (compared.to_baselines.get(REFERENCE, {}).get(name) for compared in passed)
        speed_ups = [1 / ratio.ratio for ratio in ratios if ratio and ratio.ratio]
        by = ""
        if speed_ups and name != REFERENCE:
            by = f": by {_clocks(passed)} time, {_span(speed_ups)} as fast as eager PyTorch"
        yield f"`{name}` passes at {len(passed)} of {len(points)} points{by}."
