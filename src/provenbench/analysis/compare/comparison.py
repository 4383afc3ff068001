"""Gives each pair of results a verdict, and decides whether `compare --check` passes."""

import collections
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from provenbench.analysis import intervals
from provenbench.analysis.compare.apart import are_together
from provenbench.analysis.compare.differences import differing
from provenbench.analysis.compare.selections import Selection, mismatch, paired
from provenbench.analysis.confidence import width
from provenbench.analysis.intervals import ClockName, Estimate
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.verdict import THRESHOLD, Ratio, contradiction, is_estimated_worse, judge
from provenbench.model.errors import Problem
from provenbench.model.job import COUNTED
from provenbench.records.record import FAILURES, WITH_FIGURES, Record
from provenbench.records.stacks import stack_changes
from provenbench.study.columns import OF_THE_STACK

SUSPECTED = "inconclusive, but estimated worse than the threshold"
_MOST_TIMES_AS_LONG = 50
"""Measuring for more than this many times as long is not worth advising."""


@dataclass
class Comparison:
    """One metric of one case, in the baseline A and the candidate B. Either may lack it."""

    a: Point | None
    b: Point | None
    either: Point
    """A's result, or else B's."""
    case: str
    reason: str | None = None
    """Why the case has no ratio, or what would settle its verdict."""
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
    def interleaved(self) -> bool | None:
        """Whether the two sides were measured together, or None if there is no verdict."""
        is_judged = self.outcome.verdict != "incomparable"
        return are_together(self.a, self.b) if self.a and self.b and is_judged else None

    @property
    def mean_group(self) -> tuple[object, ...]:
        """A key that keeps a mean from mixing metrics, targets, devices or evidence classes."""
        sides = filter(None, (self.a, self.b))
        return tuple((p.quantity, p.row.target, p.ran_on_its_target, p.row.evidence) for p in sides)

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

    @property
    def stack_changes(self) -> list[str]:
        """How B's compilers and libraries differ from A's."""
        return stack_changes(self.a.record, self.b.record) if self.a and self.b else []

    def for_json(self) -> dict[str, object]:
        row, outcome, (mean_low, mean_high) = self.either.row, self.outcome, self.mean_interval
        cells: dict[str, object] = {"workload": row.workload, "case": self.case}
        cells |= {"metric": row.metric, "stack_changes": self.stack_changes, "ratio": outcome.ratio}
        cells |= {"ci_low": outcome.ci_low, "ci_high": outcome.ci_high}
        cells |= {"geometric_mean": self.geometric_mean, "verdict": outcome.verdict}
        cells |= {"reason": self.reason, "mean_low": mean_low, "mean_high": mean_high}
        cells |= {"suspected": self.suspected, "notes": self.notes, "differs": self.differs}
        cells |= {"unit": row.unit, "better": row.better, "clock": self.clock, "pairs": self.pairs}
        cells |= {"interleaved": self.interleaved, "name_a": self.names[0], "name_b": self.names[1]}
        for letter, point in (("a", self.a), ("b", self.b)):
            for name in ("target", "median", "evidence", "status", "date", "id", *OF_THE_STACK):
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
    table, valid = [], []
    for in_a, in_b, case, doubt in paired(a, b):
        if clock == "device":
            in_a, in_b = (point and point.on_device_clock() for point in (in_a, in_b))
        either = in_a or in_b
        assert either
        if clock == "device" and either.repeats_others:  # totals and parts have no device time
            continue
        item = Comparison(in_a, in_b, either, case, doubt, clock=clock, in_doubt=bool(doubt))
        item.names = a.name, b.name
        table.append(item)
        if not doubt:
            _explain_absence(item, a, b)
        if in_a and in_b and not item.reason:
            item.reason = mismatch(in_a, in_b, a.axis, same_work=same_work)
            if not item.reason:
                valid.append((item, in_a, in_b))
    for item, in_a, in_b in valid:
        _judge(item, in_a, in_b, threshold, candidates * len(valid))
    # Work on a GPU's host says nothing about that target, but may be what an axis compares.
    averaged = (
        item
        for item, in_a, in_b in valid
        if item.outcome.ratio
        and not in_a.repeats_others
        and (a.axis or (in_a.ran_on_its_target and in_b.ran_on_its_target))
    )
    for group in grouped(averaged, lambda item: item.mean_group).values():
        ratios = [item.outcome.ratio or 1 for item in group]
        estimates = [item.estimate or Estimate(0) for item in group]
        mean = statistics.geometric_mean(ratios)
        interval = judge(intervals.mean_estimate(estimates), None, 0)
        for item in group:
            item.geometric_mean, item.mean_interval = mean, (interval.ci_low, interval.ci_high)
    return table


def estimate_between(a: Point, b: Point, comparisons: int = 1) -> Estimate:
    """Estimate B/A for two results above zero: by their pairs, if they were interleaved."""
    # The rounds of a check do not show how much the next process would differ.
    if a.record.is_checkup or b.record.is_checkup:
        return Estimate(math.log(b.median / a.median))
    drift: float | None = 0.0
    has_same_cpu = a.record.conditions.get("cpu") == b.record.conditions.get("cpu")
    if are_together(a, b):
        drift, counted, may_stop = None, a.metric.method in COUNTED.values(), a.record.is_paired
        if estimate := intervals.paired_estimate(
            a.measured, b.measured, comparisons=comparisons, may_stop=may_stop, counted=counted
        ):
            return estimate
    elif a.control_ms and b.control_ms and has_same_cpu:
        drift = abs(math.log(b.control_ms / a.control_ms))
    return intervals.unpaired_estimate(a.measured, b.measured, comparisons=comparisons, drift=drift)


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
        estimate = intervals.difference_estimate(a.measured, b.measured, comparisons=comparisons)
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
    if a.record.is_checkup:
        return "a check is one process, and a verdict needs several; use `checkup --baseline`"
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
    needed = intervals.pairs_for_alarm(comparisons, disturbed=estimate.with_disturbed)
    too_few = f"{estimate.pairs} pairs are too few for this noise; raise `--seconds`"
    if math.isinf(width(estimate.corrected)):
        if estimate.pairs < needed:
            return f"an alarm needs {needed} pairs; raise `--seconds`, or leave it out"
        if estimate.with_disturbed:
            return f"other work took nearly all of the time; it needs a quieter machine, {steadier}"
        return too_few  # outliers do not count
    limit, size = math.log1p(threshold), abs(estimate.log_ratio)
    reach, room = width(estimate.interval_95) / 2, limit - size
    if size > limit:
        reach, room = width(estimate.corrected) / 2, size
    if reach**2 >= _MOST_TIMES_AS_LONG * room**2:
        if estimate.pairs < 2 * needed:  # a first interval narrows much faster than by the root
            return too_few
        return f"the noise is too large to place it; take another `--threshold`, {steadier}"
    times = max(2, math.ceil((reach / room) ** 2))
    quieter = ", or a quieter machine" if estimate.with_disturbed else ""
    return f"measuring about {times} times as long (`--seconds`) would settle it{quieter}"


def _explain_absence(item: Comparison, a: Selection, b: Selection) -> None:
    """Set the reason of a comparison in which A or B has no result."""
    for letter, opposite, point, side in (("A", "B", item.a, a), ("B", "A", item.b, b)):
        if point is None:
            gap = side.gap_for(item.either.entry)
            why = f"; in {letter} it is {gap.status}: {gap.reason}" if gap else ""
            item.reason, record = f"only {opposite} has this case{why}", item.either.record
            if record.status not in WITH_FIGURES:  # such as a suite that did not build
                item.reason += f"; in {opposite} it is {record.status}: {record.reason}"
            elif letter == "A" and not gap:
                item.reason = f"added: {item.reason}"
            item.in_doubt = letter == "A" and gap is not None and gap.status == "pending"
            return
        if point.row.median is None:
            failure = f"is {point.record.status}: {point.record.reason}"
            why = "has no device time" if point.record.status in WITH_FIGURES else failure
            item.reason = f"{letter} {why}"
            return


def _notes(a: Point, b: Point, clock: ClockName) -> Iterator[str]:
    def facts(record: Record) -> dict[str, object]:
        stated = record.about.get("details", {}) | record.axes
        known = {name: stated.get(name) for name in ("precision", "steps", "epochs")}
        return known | {"precision": known["precision"] or "+".join(record.about.get("types", []))}

    of_a, of_b = facts(a.record), facts(b.record)
    for name, value in of_a.items():
        if value and of_b[name] and value != of_b[name]:  # a failed case may state none
            yield f"{name} differs: {value} in A, {of_b[name]} in B"
    if a.row.metric != b.row.metric:
        yield f"the metric is `{a.row.metric}` in A, `{b.row.metric}` in B"
    for letter, point in (("A", a), ("B", b)):
        if point.row.status == "unverified":
            yield f"{letter} is unverified"
        if point.row.is_disturbed:
            yield f"{letter} stayed disturbed by other work"
        if "lowered_clock" in point.row.details:
            yield f"{letter} ran under a lowered GPU clock"
        if clock == "device" and (state := point.row.details.get("device_clock")):
            yield f"the device time of {letter} is {state}"
        if point.row.median is not None and not point.ran_on_its_target:
            yield f"{letter} ran on the CPU"
    if a.row.id == b.row.id:
        yield "both sides are one record"


def objections(table: Sequence[Comparison], *, strict: bool = False) -> list[str]:
    """Return the reasons why the check fails, each with its number of cases."""
    counts = collections.Counter(filter(None, (objection(item, strict=strict) for item in table)))
    order = sorted(counts, key=lambda what: (what != "worse", what != SUSPECTED))
    reasons = [f"{counts[what]} {what}" for what in order]
    if all(item.outcome.verdict == "incomparable" for item in table):
        reasons.append("nothing could be compared")
    return reasons


def objection(item: Comparison, *, strict: bool = False) -> str | None:
    """Return the reason why the check fails on one case, or None if that case passes."""
    in_a, in_b = (point and point.row.status for point in (item.a, item.b))
    verdict = item.outcome.verdict
    if item.suspected:
        return SUSPECTED
    if verdict == "worse" or (strict and verdict == "inconclusive"):
        return verdict
    if verdict != "incomparable":
        is_one_record = strict and item.a and item.b and item.a.row.id == item.b.row.id
        return "compared with itself, since both sides are one record" if is_one_record else None
    if in_a in WITH_FIGURES and in_b not in WITH_FIGURES and not item.in_doubt:
        return "passed in A, and failed or missing in B"
    if item.in_doubt or in_a in WITH_FIGURES or in_b in FAILURES:
        return "could not be judged"
    # A case that is new or mended in B, or that B skips too, cannot have become worse.
    return "with no baseline in A" if strict and in_b in WITH_FIGURES else None
