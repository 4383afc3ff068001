"""Gives each pair of results a verdict."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

from provenbench.analysis.compare.differences import differing
from provenbench.analysis.compare.mismatches import mismatch
from provenbench.analysis.compare.pairing import paired
from provenbench.analysis.compare.selections import Selection
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.intervals import (
    ClockName,
    Estimate,
    difference_estimate,
    mean_estimate,
    paired_estimate,
    pairs_for_alarm,
    unpaired_estimate,
    width,
)
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.verdict import THRESHOLD, Ratio, contradiction, is_estimated_worse, judge
from provenbench.model.errors import Problem
from provenbench.model.metrics import COUNTED
from provenbench.records.record import WITH_FIGURES, Record

_MOST_TIMES_AS_LONG = 50
"""Measuring for more than this many times as long is not worth advising."""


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
    estimate: Estimate | None = None
    """What the verdict rests on, where both results are above zero."""
    names: tuple[str, str] = "A", "B"
    suspected: bool = False
    """Whether the verdict is `inconclusive`, and the estimate is worse than the threshold."""

    @property
    def pairs(self) -> int | None:
        """How many pairs of processes decided, if the two sides ran next to each other."""
        return (self.estimate and self.estimate.pairs) or None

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
        if self.estimate and self.estimate.with_disturbed:
            notes.append("disturbed pairs count too, so the interval is wider")
        return notes

    @property
    def differs(self) -> dict[str, list[object]]:
        """The provenance fields that differ, each with its value in A and in B."""
        return differing(self.a.record, self.b.record) if self.a and self.b else {}

    def for_json(self) -> dict[str, object]:
        row, (ratio, low, high, verdict, _) = self.either.row, self.outcome
        cells: dict[str, object] = {"workload": row.workload, "case": self.case}
        cells |= {"metric": row.metric, "ratio": ratio, "ci_low": low, "ci_high": high}
        cells |= {"geometric_mean": self.geometric_mean, "verdict": verdict, "reason": self.reason}
        cells |= dict(zip(("mean_low", "mean_high"), self.mean_interval, strict=True))
        cells |= {"suspected": self.suspected}
        cells |= {"notes": self.notes, "differs": self.differs, "unit": row.unit}
        cells |= {"better": row.better, "clock": self.clock}
        cells |= {"pairs": self.pairs}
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
    for item, one, other in valid:
        _judge(item, one, other, threshold, candidates * len(valid))
    # Work on a GPU's host says nothing about that target, but may be what an axis compares.
    averaged = (
        item
        for item, one, other in valid
        if item.outcome.ratio
        and not one.repeats_others
        and (a.axis or (ran_on_its_target(one) and ran_on_its_target(other)))
    )
    for group in grouped(averaged, lambda item: item.mean_group).values():
        ratios = [item.outcome.ratio or 1 for item in group]
        estimates = [item.estimate or Estimate(0) for item in group]
        mean, interval = statistics.geometric_mean(ratios), judge(mean_estimate(estimates), None, 0)
        for item in group:
            item.geometric_mean, item.mean_interval = mean, (interval.ci_low, interval.ci_high)
    return found


def estimate_between(a: Point, b: Point, comparisons: int = 1) -> Estimate:
    """Estimate B/A for two results above zero: by their pairs, if they were interleaved."""
    drift: float | None = 0.0
    if a.record.session and a.record.session == b.record.session:
        drift, counted = None, a.metric.method in COUNTED.values()
        if estimate := paired_estimate(
            a.measured,
            b.measured,
            comparisons=comparisons,
            may_stop=a.record.is_paired,
            counted=counted,
        ):
            return estimate
    elif a.control_ms and b.control_ms and _cpu(a) == _cpu(b):
        drift = abs(math.log(b.control_ms / a.control_ms))
    return unpaired_estimate(a.measured, b.measured, comparisons=comparisons, drift=drift)


def _cpu(point: Point) -> object:
    return point.record.conditions.get("cpu")


def _judge(item: Comparison, a: Point, b: Point, threshold: float, comparisons: int) -> None:
    better = a.row.better
    if a.row.id == b.row.id:
        item.estimate, item.outcome = Estimate(0, (0, 0), (0, 0)), Ratio(1.0, 1.0, 1.0, "same")
    elif min(*a.measured.medians, *b.measured.medians) > 0:
        item.estimate = estimate_between(a, b, comparisons)
        item.outcome = judge(item.estimate, better, threshold)
        if item.outcome.of_means:
            item.reason = contradiction(item.outcome)
        elif item.outcome.verdict == "inconclusive":
            item.reason = _what_would_settle(a, b, item.estimate, threshold, comparisons)
    else:
        item.reason = "figures of zero or less are judged by their difference"
        estimate = difference_estimate(a.measured, b.measured, comparisons=comparisons)
        verdict = judge(estimate, better, threshold).verdict if estimate else None
        if verdict and (better or verdict == "same"):
            ratio = b.median / a.median if a.median > 0 and b.median >= 0 else None
            item.outcome = Ratio(ratio, verdict=verdict)
        else:
            item.reason += ", which needs two processes and a `better` direction"
    if item.outcome.verdict == "inconclusive":
        ratios = filter(None, (item.outcome.ratio, item.outcome.of_means))
        changes = [(1.0, ratio) for ratio in ratios] or [(a.median, b.median)]
        item.suspected = any(is_estimated_worse(*ends, better, threshold) for ends in changes)


def _what_would_settle(
    a: Point, b: Point, estimate: Estimate, threshold: float, comparisons: int
) -> str:
    if not a.row.better:
        return "its source does not say which way is better; import it with `--better`"
    if estimate.pairs and a.record.is_paired:
        return _what_more_measuring_would_do(estimate, threshold, comparisons)
    if a.row.is_disturbed or b.row.is_disturbed or estimate.with_disturbed:
        return "`--measure`, or `run --force` on a quiet machine, would settle it"
    if math.isinf(width(estimate.corrected)):
        return "one process gives no interval"
    if estimate.pairs:
        return "`--measure` would go on until it is settled"
    return "more `processes`, a wider `--threshold` or `--measure` would settle it"


def _what_more_measuring_would_do(estimate: Estimate, threshold: float, comparisons: int) -> str:
    steadier = "or a steadier metric such as `instructions`"
    if math.isinf(width(estimate.corrected)):
        needed = pairs_for_alarm(comparisons, disturbed=estimate.with_disturbed)
        if estimate.pairs >= needed and estimate.with_disturbed:
            return f"other work took nearly all of the time; it needs a quieter machine, {steadier}"
        needed = max(needed, estimate.pairs + 1)  # outliers do not count
        return f"an alarm needs {needed} pairs; raise `--seconds`, or leave it out"
    limit, size = math.log1p(threshold), abs(estimate.log_ratio)
    reach, room = width(estimate.interval_95) / 2, limit - size
    if size > limit:
        reach, room = width(estimate.corrected) / 2, size
    if reach**2 >= _MOST_TIMES_AS_LONG * room**2:
        return f"the noise is too large to place it; take another `--threshold`, {steadier}"
    times = max(2, math.ceil((reach / room) ** 2))
    quieter = ", or a quieter machine" if estimate.with_disturbed else ""
    return f"about {times} times the `--seconds` would settle it{quieter}"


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
