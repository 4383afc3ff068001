"""One side of a comparison: which records a word such as `gpu@2026-06-01` stands for."""

import datetime
import re
from dataclasses import dataclass, replace

from provenbench.model.errors import Problem, suggest
from provenbench.records.evidence import Entry, Evidence, Gap, newest_of_each_case
from provenbench.records.record import age_order
from provenbench.study.cases import case_name


@dataclass(frozen=True)
class Side:
    name: str
    entries: list[Entry]
    gaps: list[Gap]
    axis: str | None = None
    """The axis that it has one value of."""
    one_target: bool = False

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(entry.target for entry in self.entries))

    def within(self, targets: list[str], workloads: list[str]) -> "Side":
        def keeps(target: str, workload: str) -> bool:
            return target in (targets or [target]) and workload in (workloads or [workload])

        entries = [e for e in self.entries if keeps(e.target, e.record.workload)]
        return replace(
            self, entries=entries, gaps=[g for g in self.gaps if keeps(g.target, g.workload)]
        )


def whole(name: str, evidence: Evidence) -> Side:
    entries = [entry for entry in evidence.entries if entry.evidence == "current"]
    return Side(name, entries, [line for line in evidence.today if isinstance(line, Gap)])


def targets_in(evidence: Evidence) -> list[str]:
    return list(dict.fromkeys(line.target for line in [*evidence.today, *evidence.others]))


def side_of(word: str, evidence: Evidence) -> Side:
    """`word` is `TARGET`, `TARGET@DATE`, `TARGET@LABEL` or `AXIS=VALUE`."""
    known, today = targets_in(evidence), whole(word, evidence)
    if word in known:
        side = replace(today.within([word], []), one_target=True)
        if side.entries or any(gap.status == "pending" for gap in side.gaps):
            return side  # an old figure must not stand in for one that is due
        return Side(word, newest_of_each_case(_kept(evidence, word)), side.gaps, one_target=True)
    for target in sorted(known, key=len, reverse=True):
        if word.startswith(f"{target}@"):
            entries = _then(target, word[len(target) + 1 :], _kept(evidence, target))
            return Side(word, entries, [], one_target=True)
    if "=" in word:
        return _with_value(today, *word.split("=", 1))
    name = word.partition("@")[0]
    raise Problem(f"no such target, study folder or bundle `{name}`; {suggest(name, known)}")


def _kept(evidence: Evidence, target: str) -> list[Entry]:
    return [e for e in evidence.entries if e.target == target and e.evidence != "excluded"]


def _then(target: str, when: str, entries: list[Entry]) -> list[Entry]:
    """A label's records, or the target as it stood at the end of a day or moment."""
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
    stack = ("cpu", "device", "pci", "driver", "lock", "kernel")
    return newest_of_each_case(
        entry
        for entry in entries
        if (entry.record.id in ids or (last.session and entry.record.session == last.session))
        and all(entry.record.conditions.get(n) == last.conditions.get(n) for n in stack)
    )


def _with_value(today: Side, axis: str, value: str) -> Side:
    def text(axes: dict[str, object]) -> str | None:
        return case_name({"": axes[axis]})[1:] if axis in axes else None

    points = [dict(e.record.axes) | e.spelling for e in today.entries]
    points += [gap.spelling for gap in today.gaps]
    values = list(dict.fromkeys(filter(None, map(text, points))))
    if not values or axis == "case":
        axes = dict.fromkeys(name for point in points for name in point if name != "case")
        raise Problem(f"no such axis `{axis}`; {suggest(axis, axes)}")
    meant = [v for v in values if v == value] or [v for v in values if v.lower() == value.lower()]
    if not meant:
        raise Problem(f"`{axis}` has no value `{value}`; {suggest(value, values)}")
    entries = [e for e in today.entries if text(dict(e.record.axes) | e.spelling) == meant[0]]
    return Side(today.name, entries, [g for g in today.gaps if text(g.spelling) == meant[0]], axis)
