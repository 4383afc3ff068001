"""Decides whether `compare --check` or `--strict` passes, and on which cases it fails."""

import collections
from collections.abc import Sequence

from provenbench.analysis.compare.comparison import Comparison
from provenbench.records.record import FAILURES, WITH_FIGURES

SUSPECTED = "inconclusive, but estimated worse than the threshold"


def objections(found: Sequence[Comparison], *, strict: bool = False) -> list[str]:
    """Return the reasons why the check fails, each with its number of cases."""
    counts = collections.Counter(filter(None, (objection(item, strict=strict) for item in found)))
    order = sorted(counts, key=lambda what: (what != "worse", what != SUSPECTED))
    reasons = [f"{counts[what]} {what}" for what in order]
    if all(item.outcome.verdict == "incomparable" for item in found):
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
        is_one_record = item.a and item.b and item.a.row.id == item.b.row.id
        return (
            "compared with itself, since both sides are one record"
            if strict and is_one_record
            else None
        )
    if in_a in WITH_FIGURES and in_b not in WITH_FIGURES and not item.in_doubt:
        return "passed in A, and failed or missing in B"
    if item.in_doubt or in_a in WITH_FIGURES or in_b in FAILURES:
        return "could not be judged"
    # A case that is new or mended in B, or that B skips too, cannot have become worse.
    return "with no baseline in A" if strict and in_b in WITH_FIGURES else None
