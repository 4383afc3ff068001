"""Gives each pair of results a verdict."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

from provenbench.analysis.compare.advice import what_would_settle
from provenbench.analysis.compare.differences import differing
from provenbench.analysis.compare.mismatches import mismatch
from provenbench.analysis.compare.pairing import paired
from provenbench.analysis.compare.process_pairs import Estimate
from provenbench.analysis.compare.ratios import (
    THRESHOLD,
    ClockName,
    Ratio,
    is_estimated_worse,
    judge_difference,
    judge_ratios,
    mean_of,
    pair_of,
)
from provenbench.analysis.compare.selections import Selection
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import Point, grouped
from provenbench.model.errors import Problem
from provenbench.records.record import WITH_FIGURES, Record


@dataclass
class Comparison:
    """One metric of one case, in the baseline A and the candidate B. Either may lack it."""

    a: Point | None
    b: Point | None
    either: Point
    case: str
    reason: str | None = None
    """Why it has no ratio, or what would settle it."""
    outcome: Ratio = field(default_factory=Ratio)
    geometric_mean: float | None = None
    mean_interval: tuple[float | None, float | None] = None, None
    clock: ClockName = "wall"
    in_doubt: bool = False
    """Whether a side has several results for the case, or one that is still to be measured."""
    of_pairs: Estimate | None = None
    """What decided, if the two sides' processes ran next to each other."""
    names: tuple[str, str] = "A", "B"
    suspected: bool = False
    """Whether the verdict is `inconclusive`, and the estimate is worse than the threshold."""

    @property
    def mean_group(self) -> tuple[object, ...]:
        """A key that keeps a mean from mixing metrics, targets, devices or evidence classes."""
        points = filter(None, (self.a, self.b))
        return tuple(
            (p.quantity, p.row.target, ran_on_its_target(p), p.row.evidence) for p in points
        )

    @property
    def notes(self) -> list[str]:
        notes = list(_notes(self.a, self.b, self.clock)) if self.a and self.b else []
        if self.of_pairs and self.of_pairs.with_disturbed:
            notes.append("disturbed pairs count too, so the interval is wider")
        return notes

    @property
    def differs(self) -> dict[str, list[object]]:
        """The provenance fields that differ, each with its value in A and in B."""
        return differing(self.a.record, self.b.record) if self.a and self.b else {}

    def for_json(self) -> dict[str, object]:
        row, (ratio, low, high, verdict) = self.either.row, self.outcome
        cells: dict[str, object] = {"workload": row.workload, "case": self.case}
        cells |= {"metric": row.metric, "ratio": ratio, "ci_low": low, "ci_high": high}
        cells |= {"geometric_mean": self.geometric_mean, "verdict": verdict, "reason": self.reason}
        cells |= dict(zip(("mean_low", "mean_high"), self.mean_interval, strict=True))
        cells |= {"suspected": self.suspected}
        cells |= {"notes": self.notes, "differs": self.differs, "unit": row.unit}
        cells |= {"better": row.better, "clock": self.clock}
        cells |= {"pairs": self.of_pairs and self.of_pairs.pairs}
        cells |= {"name_a": self.names[0], "name_b": self.names[1]}
        for letter, point in (("a", self.a), ("b", self.b)):
            for name in ("target", "median", "evidence", "status", "date", "id"):
                cells[f"{name}_{letter}"] = point and getattr(point.row, name)
        return cells


def compare(
    a: Selection,
    b: Selection,
    threshold: float = THRESHOLD,
    same_work: bool = False,
    clock: ClockName = "wall",
    candidates: int = 1,
) -> list[Comparison]:
    """Compare B with A. `same_work` says that differing commands or references do equal work.

    B is one of so many `candidates`, which share the risk of a false alarm.
    """
    if a.axis != b.axis:
        raise Problem("a value of an axis can be compared only with another value of that axis")
    found, valid = [], []
    for one, other, case, doubt in paired(a, b):
        if clock == "device":
            one, other = (point and point.on_device_clock() for point in (one, other))
        either = one or other
        assert either
        if clock == "device" and either.repeats_others:  # totals and parts have no device time
            continue
        item = Comparison(one, other, either, case, doubt, clock=clock, in_doubt=bool(doubt))
        item.names = a.name, b.name
        found.append(item)
        if not doubt:
            _explain_absence(item, a, b)
        if one and other and not item.reason:
            item.reason = mismatch(one, other, a.axis, same_work=same_work)
            if not item.reason:
                valid.append((item, one, other))
    _judge(valid, threshold, candidates * len(valid))
    # Work on a GPU's host says nothing about that target, but may be what an axis compares.
    counted = (
        (item, pair_of(one, other, 1))
        for item, one, other in valid
        if item.outcome.ratio
        and not one.repeats_others
        and (a.axis or (ran_on_its_target(one) and ran_on_its_target(other)))
    )
    for group in grouped(counted, lambda pair: pair[0].mean_group).values():
        mean = statistics.geometric_mean(item.outcome.ratio or 1 for item, _ in group)
        _, low, high, _ = mean_of(judge_ratios([pair for _, pair in group]), None)
        for item, _ in group:
            item.geometric_mean, item.mean_interval = mean, (low, high)
    return found


def _judge(valid: list[tuple[Comparison, Point, Point]], threshold: float, cases: int) -> None:
    positive = []
    for item, one, other in valid:
        pair = pair_of(one, other, cases)
        if one.row.id == other.row.id:
            item.outcome = Ratio(1.0, 1.0, 1.0, "same")
        elif min(*pair.a, *pair.b) > 0:
            positive.append((item, pair))
        else:
            item.outcome = judge_difference(pair, threshold)
            item.reason = "figures of zero or less are judged by their difference"
            if item.outcome.verdict == "incomparable":
                item.reason += ", which needs two processes and a `better` direction"
    ratios = judge_ratios([pair for _, pair in positive], threshold)
    for (item, pair), ratio in zip(positive, ratios, strict=True):
        item.outcome = ratio
        item.of_pairs = pair.of_pairs()
        if ratio.verdict == "inconclusive":
            item.reason = what_would_settle(pair, item.of_pairs, ratio, threshold)
    for item, one, other in valid:
        if item.outcome.verdict == "inconclusive":
            a, b = (1, item.outcome.ratio) if item.outcome.ratio else (one.median, other.median)
            item.suspected = is_estimated_worse(a, b, one.row.better, threshold)


def _explain_absence(item: Comparison, a: Selection, b: Selection) -> None:
    """Give an item its reason, if A or B has no figure."""
    for letter, other, point, side in (("A", "B", item.a, a), ("B", "A", item.b, b)):
        if point is None:
            gap = side.gap_for(item.either.entry)
            why = f"; in {letter} it is {gap.status}: {gap.reason}" if gap else ""
            item.reason = f"only {other} has this case{why}"
            item.in_doubt = letter == "A" and gap is not None and gap.status == "pending"
            return
        if point.row.median is None and point.record.status in WITH_FIGURES:
            item.reason = f"{letter} has no device time"
            return
        if point.row.median is None:
            item.reason = f"{letter} is {point.record.status}: {point.record.reason}"
            return


def _notes(one: Point, other: Point, clock: ClockName) -> Iterator[str]:
    def facts(record: Record) -> dict[str, object]:
        stated = record.about.get("details", {}) | record.axes
        found = {name: stated.get(name) for name in ("precision", "steps", "epochs")}
        return found | {"precision": found["precision"] or "+".join(record.about.get("types", []))}

    ours, theirs = facts(one.record), facts(other.record)
    for name, value in ours.items():
        if value and theirs[name] and value != theirs[name]:  # a failed case may state none
            yield f"{name} differs: {value} in A, {theirs[name]} in B"
    if one.row.metric != other.row.metric:
        yield f"the metric is `{one.row.metric}` in A, `{other.row.metric}` in B"
    for letter, point in (("A", one), ("B", other)):
        if point.row.status == "unverified":
            yield f"{letter} is unverified"
        if point.row.is_disturbed:
            yield f"{letter} stayed disturbed by other work"
        if "lowered_clock" in point.row.details:
            yield f"{letter} ran under a lowered GPU clock"
        if clock == "device" and (state := point.row.details.get("device_clock")):
            yield f"the device time of {letter} is {state}"
        if point.row.median is not None and not ran_on_its_target(point):
            yield f"{letter} ran on the CPU"
    if one.row.id == other.row.id:
        yield "both sides are one record"
