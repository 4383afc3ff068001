"""Says what bounds a result: the device's arithmetic, its memory's bandwidth, or launches."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from provenbench.analysis.efficiency import BANDWIDTH, Ceilings, Share, share_of
from provenbench.analysis.points import Point

NEAR = 0.5
"""A result that reaches this share of a ceiling is bound by that ceiling."""
_MOSTLY_IDLE = 0.5
_SAME_RATIO = 1.15
"""A result follows a ceiling if their ratios between targets agree within this factor."""
_LAUNCH = "launch-latency"


class Bound(NamedTuple):
    by: Literal["arithmetic", "bandwidth", "launches"] | None
    """None if the result comes near no ceiling."""
    share: Share | None = None
    """The nearest ceiling, if the result counts its operations or bytes."""
    idle_share: float | None = None
    """The share of a call in which the device had no work."""


def bound_of(point: Point, ceilings: Ceilings, idle_share: float | None = None) -> Bound | None:
    """Return what bounds a result, or None if neither a trace nor the ceilings can tell."""
    share, launch = share_of(point, ceilings), ceilings.get(point.entry.target, {}).get(_LAUNCH)
    if share and share.share >= NEAR:
        return Bound("bandwidth" if share.ceiling.ceiling == BANDWIDTH else "arithmetic", share)
    if idle_share is not None and idle_share >= _MOSTLY_IDLE:
        return Bound("launches", share, idle_share)
    if launch and point.row.device_median and NEAR * point.median <= launch.median:
        return Bound("launches", share)
    return Bound(None, share) if share else None


def ceilings_followed(points: Sequence[Point], ceilings: Ceilings) -> tuple[list[str], list[str]]:
    """Name the ceilings whose ratios between some targets match a case's, and the other ceilings.

    `points` has the case's result on each target.
    """
    of_targets = [ceilings.get(point.entry.target, {}) for point in points]
    followed, others = list[str](), list[str]()
    for name in (name for name in of_targets[0] if all(name in found for found in of_targets)):
        rates = (found[name].row.throughput or 1 / found[name].cost for found in of_targets)
        products = [point.cost * rate for point, rate in zip(points, rates, strict=True)]
        (followed if 0 < max(products) <= _SAME_RATIO * min(products) else others).append(name)
    return followed, others
