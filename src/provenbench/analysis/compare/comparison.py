"""Pairs the cases of two selections by identity, and gives each pair a verdict."""

import shlex
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from provenbench.analysis.compare.ratios import THRESHOLD, Ratio, judge_ratios, pair_of
from provenbench.analysis.compare.selections import Selection
from provenbench.analysis.points import Point, grouped, points_of, stated_axes, without_axis
from provenbench.model.errors import Problem
from provenbench.model.medians import is_part
from provenbench.records.record import WITH_FIGURES, Record
from provenbench.study.cases import case_name


@dataclass
class Comparison:
    """One metric of one case, in the baseline A and the candidate B. Either may lack it."""

    a: Point | None
    b: Point | None
    either: Point
    case: str
    reason: str | None = None
    """Why it has no ratio, or no interval."""
    outcome: Ratio = field(default_factory=Ratio)
    geometric_mean: float | None = None

    @property
    def mean_group(self) -> tuple[object, ...]:
        """A key that keeps a mean from mixing targets, directions or evidence classes."""
        rows = [point.row for point in (self.a, self.b) if point]
        return tuple((row.target, row.evidence, row.better) for row in rows)

    @property
    def notes(self) -> list[str]:
        return list(_notes(self.a.record, self.b.record)) if self.a and self.b else []

    @property
    def differs(self) -> dict[str, list[object]]:
        """The provenance fields that differ, each with its value in A and in B."""
        if not (self.a and self.b):
            return {}
        a, b = provenance_of(self.a.record), provenance_of(self.b.record)
        return {name: [a.get(name), b.get(name)] for name in a | b if a.get(name) != b.get(name)}

    def for_json(self) -> dict[str, object]:
        row, (ratio, low, high, verdict) = self.either.row, self.outcome
        cells: dict[str, object] = {"workload": row.workload, "case": self.case}
        cells |= {"metric": row.metric, "ratio": ratio, "ci_low": low, "ci_high": high}
        cells |= {"geometric_mean": self.geometric_mean, "verdict": verdict, "reason": self.reason}
        cells |= {"notes": self.notes, "differs": self.differs, "unit": row.unit}
        cells["better"] = row.better
        for letter, point in (("a", self.a), ("b", self.b)):
            for name in ("target", "median", "evidence", "status", "date", "id"):
                cells[f"{name}_{letter}"] = point and getattr(point.row, name)
        return cells


def compare(
    a: Selection, b: Selection, threshold: float = THRESHOLD, same_work: bool = False
) -> list[Comparison]:
    """Compare B with A. `same_work` says that differing commands or references do equal work."""
    if a.axis != b.axis:
        raise Problem("a value of an axis can be compared only with another value of that axis")
    found = list(_paired(a, b))
    for item in found:
        item.reason = _absence(item, a, b) or _mismatch(item, same_work)
    valid = [(item, item.a, item.b) for item in found if item.a and item.b and not item.reason]
    ratios = judge_ratios([pair_of(one, other, len(valid)) for _, one, other in valid], threshold)
    for (item, one, other), ratio in zip(valid, ratios, strict=True):
        item.outcome = Ratio(1.0, 1.0, 1.0, "same") if one.row.id == other.row.id else ratio
        if item.outcome.ci_low is None:
            item.reason = "one process gives no interval"
    counted = (item for item, one, _ in valid if not one.repeats_others)
    for group in grouped(counted, lambda item: item.mean_group).values():
        mean = statistics.geometric_mean(item.outcome.ratio or 1 for item in group)
        for item in group:
            item.geometric_mean = mean
    return found


def objections(found: Sequence[Comparison], *, strict: bool = False) -> list[str]:
    """Return the reasons why `--check` fails."""

    def passed(point: Point | None) -> bool:
        return point is not None and point.row.status in WITH_FIGURES

    verdicts = [item.outcome.verdict for item in found]
    broken = sum(passed(item.a) and not passed(item.b) for item in found)
    counts = {"worse": verdicts.count("worse"), "passed in A, and failed or missing in B": broken}
    if strict:
        counts["inconclusive"] = verdicts.count("inconclusive")
    reasons = [f"{count} {what}" for what, count in counts.items() if count]
    if all(verdict == "incomparable" for verdict in verdicts):
        reasons.append("nothing could be compared")
    return reasons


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


def _paired(a: Selection, b: Selection) -> Iterator[Comparison]:
    def identity(point: Point) -> tuple[object, ...]:
        """A case's only metric pairs with the other's, whatever their names."""
        record, metric = point.record, point.row.metric
        only = [m for m in record.metrics if not is_part(m)] == [metric] and not record.is_imported
        return record.workload, without_axis(record.identity, a.axis), None if only else metric

    in_a, in_b = (grouped(points_of(s.entries), lambda point: point.row.target) for s in (a, b))
    for target_a, target_b in _target_pairs(a, b):
        ours = {identity(point): point for point in in_a.get(target_a, [])}
        theirs = {identity(point): point for point in in_b.get(target_b, [])}
        for key in ours | theirs:
            either = ours.get(key) or theirs[key]
            case = either.row.case
            if a.axis:
                stated = stated_axes(either.row).keys() - {a.axis}
                case = case_name({n: v for n, v in either.record.axes.items() if n in stated})
            yield Comparison(ours.get(key), theirs.get(key), either, case)


def _absence(item: Comparison, a: Selection, b: Selection) -> str | None:
    """Say why A or B has no value that a ratio can be taken of."""
    for letter, other, point, gaps in (("A", "B", item.a, a.gaps), ("B", "A", item.b, b.gaps)):
        if point is None:
            place = item.either.row.workload, item.either.record.case
            gap = next((gap for gap in gaps if (gap.workload, gap.case) == place), None)
            why = f"; in {letter} it is {gap.status}: {gap.reason}" if gap else ""
            return f"only {other} has this case{why}"
        if point.row.median is None:
            return f"{letter} is {point.record.status}: {point.record.reason}"
        if min(point.row.medians or [point.median]) <= 0:
            return f"{letter} has figures of zero or less, which have no ratio"
    return None


def _mismatch(item: Comparison, same_work: bool) -> str | None:
    """Say how A and B differ in what they measured, or how."""
    assert item.a and item.b
    for what, one, other in _differences(_method(item.a), _method(item.b)):
        return f"the {what} differs: {one} in A, {other} in B"
    if not same_work:
        for what, _, _ in _differences(_declared_work(item.a), _declared_work(item.b)):
            return f"the work ({what}) differs; `--same-work` says that it does not"
    return None


def _differences(a: dict[str, object], b: dict[str, object]) -> list[tuple[str, object, object]]:
    return [(n, a[n], b[n]) for n in a if None not in (a[n], b[n]) and a[n] != b[n]]


def _method(point: Point) -> dict[str, object]:
    conditions, about = point.record.conditions, point.record.about
    return {
        "unit": point.metric.unit,
        "better direction": point.metric.better,
        "timing method": point.metric.method,
        "timing method (the cache)": conditions.get("protocol cache"),
        "timing method (warm-up calls)": conditions.get("protocol rehearse"),
        "timing method's version": conditions.get("method"),
        "work (operations)": about.get("flops") or about.get("operations"),
        "work (bytes)": None if about.get("flops") else about.get("bytes"),
        "work (steps)": about.get("work"),
        "work (operands)": about.get("operands"),
    }


def _declared_work(point: Point) -> dict[str, object]:
    command = point.record.conditions.get("command")
    return {
        "the command's arguments": command and shlex.split(command)[1:],
        "the check": point.record.conditions.get("check"),
        "the reference": point.record.about.get("reference"),
    }


def provenance_of(record: Record) -> dict[str, object]:
    """Return the facts that a comparison lists where they differ."""
    facts = {"device": record.device, "driver": record.driver}
    facts["environment"] = record.provenance.get("environment")
    if (build := record.about.get("build")) and (compilers := build["compilers"]):
        # Sorted, since two parallel builds of one thing make their calls in different orders.
        flags = {call for compiler in compilers for call in compiler["flags"] if call}
        facts["build compiler"] = "; ".join(sorted(compiler["version"] for compiler in compilers))
        facts["build flags"] = "; ".join(sorted(flags))
    # The commit is what matters, not the branch or tag that led to it.
    uses = {
        "commit" if u[:7] == "commit:" else u.replace(":", " ", 1): v
        for u, v in record.uses.items()
    }
    conditions = {name: value for name, value in record.conditions.items() if name != "case"}
    return {**facts, **record.provenance.get("system", {}), **conditions, **uses, **facts}


def _notes(one: Record, other: Record) -> Iterator[str]:
    def facts(record: Record) -> dict[str, object]:
        stated = record.about.get("details", {}) | record.axes
        found = {name: stated.get(name) for name in ("precision", "steps", "epochs")}
        return found | {"precision": found["precision"] or "+".join(record.about.get("types", []))}

    ours, theirs = facts(one), facts(other)
    yield from (
        f"{n} differs: {v} in A, {theirs[n]} in B" for n, v in ours.items() if v != theirs[n]
    )
    for letter, record in (("A", one), ("B", other)):
        if record.status == "unverified":
            yield f"{letter} is unverified"
    if one.id == other.id:
        yield "both sides are one record"
