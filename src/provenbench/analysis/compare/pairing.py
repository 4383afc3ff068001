"""Pairs the results of two selections by identity, never by position."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from provenbench.analysis.compare.selections import Selection
from provenbench.analysis.points import Point, grouped, stated_axes, stored_points
from provenbench.model.errors import Problem
from provenbench.model.medians import is_part
from provenbench.records.identity import case_keys
from provenbench.study.cases import case_name

_Key = Callable[[Point], Hashable]


class Pairing(NamedTuple):
    """One metric of one case, in A and in B. Either may lack it."""

    a: Point | None
    b: Point | None
    case: str
    doubt: str | None = None
    """Why it has no partner, although the other side may have the case."""


def paired(a: Selection, b: Selection) -> Iterator[Pairing]:
    """Yield each result of both selections once for each pair of targets, with B in A's unit."""
    in_a, in_b = (grouped(stored_points(s.entries), lambda p: p.row.target) for s in (a, b))
    for target_a, target_b in _target_pairs(a, b):
        yield from _pairings(in_a.get(target_a, []), in_b.get(target_b, []), a.axis)


def _target_pairs(a: Selection, b: Selection) -> list[tuple[str, str]]:
    ours, theirs = a.targets or [""], b.targets or [""]
    shared = [name for name in ours if name in theirs]
    if shared and (a.one_target or b.one_target):
        return [(name, name) for name in shared]
    if shared or a.axis:
        return [(name, name) for name in dict.fromkeys(ours + theirs)]
    if len(ours) > 1 and len(theirs) > 1:
        raise Problem(
            f"the two share no target's name ({', '.join(ours)}; and {', '.join(theirs)}); "
            f"choose one, as `{a.name}:{ours[0]}`"
        )
    return [(one, other) for one in ours for other in theirs]


def _pairings(ours: list[Point], theirs: list[Point], axis: str | None) -> Iterator[Pairing]:
    case_key = case_keys((point.record for point in (*ours, *theirs)), without=axis)

    def identity(point: Point) -> Hashable:
        return point.row.workload, case_key(point.record), point.row.metric

    def quantity(point: Point) -> Hashable:
        """An imported metric that is named `MB/s` pairs with one that is named `GB/s`."""
        return point.row.workload, case_key(point.record), point.quantity

    def only_metric(point: Point) -> Hashable:
        """A case's only metric pairs with the other's, whatever their names."""
        record = point.record
        is_only = [name for name in record.metrics if not is_part(name)] == [point.row.metric]
        return (record.workload, case_key(record)) if is_only and not record.is_imported else point

    def name(point: Point) -> Hashable:
        """Two cases of one name share a row, whose reason says how they differ."""
        return point.row.workload, _case(point, axis), point.row.metric

    doubts = _doubts(ours, theirs, identity)
    partners: dict[Point, Point] = {}
    for key in (identity, quantity, only_metric, name):
        taken = {*doubts, *partners, *partners.values()}
        in_a, in_b = (grouped((p for p in s if p not in taken), key) for s in (ours, theirs))
        for shared in in_a.keys() & in_b.keys():
            if len(in_a[shared]) == len(in_b[shared]) == 1:
                partners[in_a[shared][0]] = in_b[shared][0]
    for point in ours:
        partner = partners[point].in_unit(point.metric.unit) if point in partners else None
        yield Pairing(point, partner, _case(point, axis), doubts.get(point))
    taken = set(partners.values())
    for point in (point for point in theirs if point not in taken):
        yield Pairing(None, point, _case(point, axis), doubts.get(point))


def _doubts(ours: Sequence[Point], theirs: Sequence[Point], identity: _Key) -> dict[Point, str]:
    """Find the results of each case that one side has more than once."""
    reasons = {
        key: f"{letter} has {len(same)} different results for this case "
        f"({', '.join(str(point.row.id) for point in same[:4])}); "
        "import them under different names or labels, or `exclude` all but one"
        for letter, side in (("B", theirs), ("A", ours))
        for key, same in grouped(side, identity).items()
        if len(same) > 1
    }
    points = (*ours, *theirs) if reasons else ()
    return {point: reasons[key] for point in points if (key := identity(point)) in reasons}


def _case(point: Point, axis: str | None) -> str:
    if axis is None:
        return point.row.case
    stated = stated_axes(point.row).keys() - {axis}
    return case_name({name: value for name, value in point.record.axes.items() if name in stated})
