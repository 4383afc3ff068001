"""Finds the records that an argument of `compare`, such as `gpu@2026-06-01`, stands for."""

import datetime
import functools
import re
from dataclasses import dataclass, replace

from provenbench.analysis.points import grouped
from provenbench.model.axes import as_text
from provenbench.model.errors import Problem, suggest
from provenbench.records.evidence import Entry, Evidence, Gap, Line, newest_of_each_case
from provenbench.records.identity import CaseKey, key_of_values, stack_of
from provenbench.records.record import age_order


@dataclass(frozen=True)
class Selection:
    """The baseline or the candidate of a comparison."""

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
        """Return its unmeasured case, if any, that would pair with an entry of the other side."""
        gaps = self._gaps_by_case.get((entry.workload, key_of_values(entry.axes, self.axis)), [])
        own = [gap for gap in gaps if gap.target == entry.target]
        return next(iter(own or gaps), None)

    @functools.cached_property
    def _gaps_by_case(self) -> dict[tuple[str, CaseKey], list[Gap]]:
        return grouped(self.gaps, lambda gap: (gap.workload, key_of_values(gap.axes, self.axis)))

    def within(self, targets: list[str], workloads: list[str]) -> "Selection":
        """Narrow it to some targets and workloads. An empty list keeps all."""

        def keeps(target: str, workload: str) -> bool:
            return target in (targets or [target]) and workload in (workloads or [workload])

        entries = [e for e in self.entries if keeps(e.target, e.workload)]
        return replace(
            self, entries=entries, gaps=[g for g in self.gaps if keeps(g.target, g.workload)]
        )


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
        return Selection(
            word, newest_of_each_case(_kept(evidence, word)), selection.gaps, one_target=True
        )
    for target in sorted(known, key=len, reverse=True):
        if word.startswith(f"{target}@"):
            entries = _as_of(target, word[len(target) + 1 :], _kept(evidence, target))
            return Selection(word, entries, [], one_target=True)
    if "=" in word:
        return _with_value(today, *word.split("=", 1))
    raise Problem(f"no such target, study folder or bundle `{name}`; {suggest(name, known)}")


def _kept(evidence: Evidence, target: str) -> list[Entry]:
    own = (entry for entry in evidence.entries if entry.target == target)
    return [e for e in own if e.evidence != "excluded" and not e.record.is_paired]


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
    end = (moment.astimezone(datetime.UTC) if moment.tzinfo else moment).isoformat(
        "T", "microseconds"
    )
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
        and stack_of(entry.record.conditions) == stack_of(last.conditions)
    )


def _with_value(today: Selection, axis: str, value: str) -> Selection:
    def text(line: Line) -> str | None:
        return as_text(line.axes[axis]) if axis in line.axes else None

    lines: list[Line] = [*today.entries, *today.gaps]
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
