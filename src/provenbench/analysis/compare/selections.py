"""Finds the records that `compare`'s arguments stand for, pairs them, and checks each pair."""

import datetime
import functools
import re
import shlex
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from provenbench.analysis.points import Point, grouped, stated_axes, stored_points
from provenbench.model.axes import as_text
from provenbench.model.errors import Problem, suggest
from provenbench.model.medians import is_part
from provenbench.records.evidence import Entry, Evidence, Gap, Line, newest_of_each_case
from provenbench.records.record import CaseKey, Record, age_order, case_keys, key_of_values
from provenbench.study.cases import case_name

_STATISTICS = {"min": "minimum", "mean|avg|average": "mean", "median|p50": "median"}


@dataclass(frozen=True)
class Selection:
    """The baseline or the candidate of a comparison, such as `gpu@2026-06-01`."""

    name: str
    entries: list[Entry]
    gaps: list[Gap]
    axis: str | None = None
    """The axis of an `AXIS=VALUE` selection."""
    one_target: bool = False

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(entry.target for entry in self.entries))

    def gap_for(self, entry: Entry) -> Gap | None:
        """Return the unmeasured case, if any, that would pair with an entry of the other side."""
        gaps = self._gaps_by_case.get((entry.workload, key_of_values(entry.axes, self.axis)), [])
        of_target = [gap for gap in gaps if gap.target == entry.target]
        return next(iter(of_target or gaps), None)

    @functools.cached_property
    def _gaps_by_case(self) -> dict[tuple[str, CaseKey], list[Gap]]:
        return grouped(self.gaps, lambda gap: (gap.workload, key_of_values(gap.axes, self.axis)))

    def within(self, targets: list[str], workloads: list[str]) -> "Selection":
        """Narrow the selection to some targets and workloads. An empty list keeps all."""

        def keeps(target: str, workload: str) -> bool:
            return target in (targets or [target]) and workload in (workloads or [workload])

        entries = [entry for entry in self.entries if keeps(entry.target, entry.workload)]
        gaps = [gap for gap in self.gaps if keeps(gap.target, gap.workload)]
        return replace(self, entries=entries, gaps=gaps)


def whole(name: str, evidence: Evidence) -> Selection:
    """Select every current result."""
    entries = [entry for entry in evidence.entries if entry.evidence == "current"]
    return Selection(name, entries, [line for line in evidence.today if isinstance(line, Gap)])


def targets_in(evidence: Evidence) -> list[str]:
    return list(dict.fromkeys(line.target for line in [*evidence.today, *evidence.others]))


def selection_of(word: str, evidence: Evidence) -> Selection:
    """Select by `TARGET`, `TARGET@DATE`, `TARGET@LABEL` or `AXIS=VALUE`."""
    name = word.partition("@")[0]
    known, today = targets_in(evidence), whole(word, evidence)
    if word in known:
        selection = replace(today.within([word], []), one_target=True)
        if selection.entries or any(gap.status == "pending" for gap in selection.gaps):
            return selection  # an old result must not stand in for one that is due
        return replace(selection, entries=newest_of_each_case(_kept(evidence, word)))
    for target in sorted(known, key=len, reverse=True):
        if word.startswith(f"{target}@"):
            entries = _as_of(target, word[len(target) + 1 :], _kept(evidence, target))
            return Selection(word, entries, [], one_target=True)
    if "=" in word:
        return _with_value(today, *word.split("=", 1))
    raise Problem(f"no such target, study folder or bundle `{name}`; {suggest(name, known)}")


def _kept(evidence: Evidence, target: str) -> list[Entry]:
    of_target = (entry for entry in evidence.entries if entry.target == target)
    return [e for e in of_target if e.evidence != "excluded" and e.record.is_swept]


def _as_of(target: str, when: str, entries: list[Entry]) -> list[Entry]:
    """Return a label's records, or the target as it stood at the end of a day or moment."""
    if labelled := [entry for entry in entries if entry.record.label == when]:
        return newest_of_each_case(labelled)
    if not re.match(r"\d{4}-\d\d-\d\d", when):
        labels = dict.fromkeys(filter(None, (entry.record.label for entry in entries)))
        raise Problem(
            f"`{when}` is no date (2026-06-30) and no label of `{target}`; {suggest(when, labels)}"
        )
    try:
        moment = datetime.datetime.fromisoformat(when)
    except ValueError:
        raise Problem(f"`{when}` is not a date such as 2026-06-30 or 2026-06-30T14:05") from None
    digits = len(re.sub(r"(?<=.{13})(Z|[-+]\d\d:?\d\d)$", "", when))
    moment = moment.astimezone(datetime.UTC) if moment.tzinfo else moment
    end = moment.isoformat("T", "microseconds")
    before = [e for e in entries if e.record.date and e.record.date[:digits] <= end[:digits]]
    if not before:
        raise Problem(f"`{target}` has no result by {when}; `provenbench history` lists its dates")
    last = max((entry.record for entry in before), key=age_order)
    ids = {entry.record.id for entry in before}
    # A case that was not yet rerun on that day's card and driver has no result for that day.
    return newest_of_each_case(
        entry
        for entry in entries
        if (entry.record.id in ids or (last.session and entry.record.session == last.session))
        and entry.record.stack() == last.stack()
    )


def _with_value(today: Selection, axis: str, value: str) -> Selection:
    def text(line: Line) -> str | None:
        return as_text(line.axes[axis]) if axis in line.axes else None

    lines: list[Line] = [*today.entries, *today.gaps]
    if not lines:
        raise Problem(
            f"`{axis}={value}` selects among the current results, and none is current; "
            "`provenbench report` shows the comparisons that were saved here"
        )
    values = list(dict.fromkeys(filter(None, map(text, lines))))
    if not values:
        axes = dict.fromkeys(name for line in lines for name in line.axes)
        raise Problem(f"no such axis `{axis}`; {suggest(axis, axes)}")
    meant = [v for v in values if v == value] or [v for v in values if v.lower() == value.lower()]
    if not meant and re.fullmatch("[0-9a-f]{7,}", value):
        meant = [v for v in values if len(v) == 40 and v.startswith(value)]
    if not meant:
        raise Problem(
            f"`{axis}` has no value `{value}`, unless you add `--measure`; {suggest(value, values)}"
        )
    entries = [e for e in today.entries if text(e) == meant[0]]
    return Selection(today.name, entries, [g for g in today.gaps if text(g) == meant[0]], axis)


Pairing = tuple[Point | None, Point | None, str, str | None]
"""A result in A and in B, their case, and why one has no partner although the case may be there."""


def paired(a: Selection, b: Selection) -> Iterator[Pairing]:
    """Yield each result of both selections once for each pair of targets, with B in A's unit."""
    in_a, in_b = (grouped(stored_points(s.entries), lambda p: p.row.target) for s in (a, b))
    for target_a, target_b in _target_pairs(a, b):
        yield from _pairings(in_a.get(target_a, []), in_b.get(target_b, []), a.axis)


def _target_pairs(a: Selection, b: Selection) -> list[tuple[str, str]]:
    of_a, of_b = a.targets or [""], b.targets or [""]
    shared = [name for name in of_a if name in of_b]
    if shared and (a.one_target or b.one_target):
        return [(name, name) for name in shared]
    if shared or a.axis:
        return [(name, name) for name in dict.fromkeys(of_a + of_b)]
    if len(of_a) > 1 and len(of_b) > 1:
        raise Problem(
            f"the two share no target's name ({', '.join(of_a)}; and {', '.join(of_b)}); "
            f"choose one, as `{a.name}:{of_a[0]}`"
        )
    return [(target_a, target_b) for target_a in of_a for target_b in of_b]


def _pairings(of_a: list[Point], of_b: list[Point], axis: str | None) -> Iterator[Pairing]:
    case_key = case_keys((point.record for point in (*of_a, *of_b)), without=axis)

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

    doubts = _doubts(of_a, of_b, identity)
    partners: dict[Point, Point] = {}
    for key in (identity, quantity, only_metric, name):
        taken = {*doubts, *partners, *partners.values()}
        in_a, in_b = (grouped((p for p in s if p not in taken), key) for s in (of_a, of_b))
        for shared in in_a.keys() & in_b.keys():
            if len(in_a[shared]) == len(in_b[shared]) == 1:
                partners[in_a[shared][0]] = in_b[shared][0]
    for point in of_a:
        partner = partners[point].in_unit(point.metric.unit) if point in partners else None
        yield point, partner, _case(point, axis), doubts.get(point)
    taken = set(partners.values())
    yield from ((None, p, _case(p, axis), doubts.get(p)) for p in of_b if p not in taken)


def _doubts(
    of_a: Sequence[Point], of_b: Sequence[Point], identity: Callable[[Point], Hashable]
) -> dict[Point, str]:
    """Find the results of each case that one side has more than once."""
    reasons = {
        key: f"{letter} has {len(same)} different results for this case "
        f"({', '.join(str(point.row.id) for point in same[:4])}); "
        "import them under different names or labels, or `exclude` all but one"
        for letter, side in (("B", of_b), ("A", of_a))
        for key, same in grouped(side, identity).items()
        if len(same) > 1
    }
    points = (*of_a, *of_b) if reasons else ()
    return {point: reasons[key] for point in points if (key := identity(point)) in reasons}


def _case(point: Point, axis: str | None) -> str:
    if axis is None:
        return point.row.case
    stated = stated_axes(point.row).keys() - {axis}
    return case_name({name: value for name, value in point.record.axes.items() if name in stated})


def mismatch(a: Point, b: Point, axis: str | None, *, same_work: bool) -> str | None:
    """Say how A and B differ in their work or their method. `axis` is meant to differ."""
    for what, in_a, in_b in _differences(_method(a), _method(b)):
        return f"the {what} differs: {in_a} in A, {in_b} in B"
    if same_work:
        return None
    for difference in _other_work(a.record, b.record, axis):
        return f"{difference}; `--same-work` says that it does not"
    return None


def _other_work(a: Record, b: Record, axis: str | None) -> Iterator[str]:
    values_a, values_b = ({n: as_text(v) for n, v in r.values.items() if n != axis} for r in (a, b))
    chosen = a.identity.keys() | b.identity.keys()
    for name in values_a | values_b:
        # A default that only one side knows belongs to an axis that was added since.
        is_known = name in chosen or (name in values_a and name in values_b)
        if is_known and values_a.get(name) != values_b.get(name):
            in_a, in_b = (side.get(name, "none") for side in (values_a, values_b))
            yield f"the case differs: {name} is {in_a} in A, {in_b} in B"
    if None in (a.implied, b.implied) and _was_edited(a, b):
        yield "the class was edited and a record lacks its defaults, so the case may differ"
    for what, _, _ in _differences(_declared_work(a), _declared_work(b)):
        yield f"the work ({what}) differs"


def _was_edited(a: Record, b: Record) -> bool:
    """Return whether a user's Python workload changed. A shipped one's axes hold its defaults."""
    files = (use for use in a.uses.keys() & b.uses.keys() if re.fullmatch(r"file:.*\.py", use))
    return "source" in a.conditions and any(a.uses[use] != b.uses[use] for use in files)


def _differences(a: dict[str, object], b: dict[str, object]) -> list[tuple[str, object, object]]:
    return [(n, a[n], b[n]) for n in a if None not in (a[n], b[n]) and a[n] != b[n]]


def _method(point: Point) -> dict[str, object]:
    conditions, about = point.record.conditions, point.record.about
    operations = about.get("flops") or about.get("operations")
    return {
        "unit": point.metric.unit,
        "better direction": point.metric.better,
        "timing method": point.metric.method,
        "timing method (the cache)": conditions.get("protocol cache"),
        "timing method (warm-up calls)": conditions.get("protocol rehearse"),
        "timing method's version": conditions.get("method"),
        "statistic": _statistic(point.record),
        # An import's operations are derived from a rounded rate.
        "work (operations)": None if point.record.is_imported else operations,
        "work (bytes)": None if about.get("flops") else about.get("bytes"),
        "work (steps)": about.get("work"),
        "work (operands)": about.get("operands"),
    }


def _statistic(record: Record) -> str | None:
    """Name the statistic that stands in for the median of an import, if its file says."""
    details = record.about.get("details", {})
    if not record.is_imported or record.processes:
        return None
    said = "median" if "median" in record.summary else str(details.get("reported"))
    return next((name for words, name in _STATISTICS.items() if re.match(words, said)), None)


def _declared_work(record: Record) -> dict[str, object]:
    command, details = record.conditions.get("command"), record.about.get("details", {})
    return {
        "the command's arguments": command and shlex.split(str(command))[1:],
        "the benchmark's arguments": details.get("arguments") if record.is_imported else None,
        "the check": record.conditions.get("check"),
        "the reference": record.about.get("reference"),
    }
