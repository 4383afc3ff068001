"""Figures that a target's own probes say it cannot reach."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.ceilings import Share, probe_of, shares_of
from provenbench.analysis.diagnoses.finding import Finding, and_others, where
from provenbench.analysis.points import Point, grouped
from provenbench.model.numerals import rounded

MARGIN = 1.1


def _is_above(share: Share) -> bool:
    """Even at the slow end of its interval, and against the probe's fastest call."""
    row, probe = share.point.row, share.probe.row
    slowest = share.share * row["median"] / (row["ci_high"] or row["median"])
    return bool(slowest > MARGIN * probe["median"] / probe["min"])


def above_ceilings(points: Sequence[Point]) -> Iterator[Finding]:
    above = filter(_is_above, shares_of(list(points)))
    for group in grouped(above, lambda share: share.point.entry.place[:2]).values():
        worst = max(group, key=lambda share: share.share)
        probe = worst.probe.row
        yield Finding(
            "above-ceiling",
            [*(share.point for share in group), worst.probe],
            f"{where(worst.point)} claims {rounded(worst.rate)} {probe['throughput_unit']}: "
            f"{worst.share:.1f}× what the `{probe_of(worst.probe)}` probe reached there."
            f"{and_others(len(group))}",
            "Check its count of operations and bytes, and whether it uses units or a cache that "
            "the probe does not.",
        )
