"""Results that pass their target's measured ceilings."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.ceilings import Share, ceiling_of, shares_of
from provenbench.analysis.diagnoses.finding import Finding, and_others, where
from provenbench.analysis.points import Point, grouped
from provenbench.model.numerals import rounded

MARGIN = 1.1


def _is_above(share: Share) -> bool:
    """Hold the slow end of the result's interval against the ceiling's fastest call."""
    point, ceiling = share.point, share.ceiling
    slowest = share.share * point.median / (point.row.ci_high or point.median)
    return slowest > MARGIN * ceiling.median / (ceiling.row.min or ceiling.median)


def above_ceilings(points: Sequence[Point]) -> Iterator[Finding]:
    above = filter(_is_above, shares_of(list(points)))
    for group in grouped(above, lambda share: share.point.entry.place[:2]).values():
        worst = max(group, key=lambda share: share.share)
        yield Finding(
            "above-ceiling",
            [*(share.point for share in group), worst.ceiling],
            f"{where(worst.point)} claims {rounded(worst.rate)} {worst.ceiling.row.throughput_unit}"
            f": {worst.share:.1f}× what the `{ceiling_of(worst.ceiling)}` probe reached there."
            f"{and_others(len(group))}",
            "Check its count of operations and bytes, and whether it uses units or a cache that "
            "the probe does not.",
        )
