"""Findings about the machine: its clocks, other work on it, and results past its ceilings."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.diagnoses.finding import Finding, and_others, listed, where, with_unit
from provenbench.analysis.efficiency import Share, shares_of
from provenbench.analysis.points import Point, grouped
from provenbench.model import units
from provenbench.model.disturbance import main_causes
from provenbench.model.numerals import rounded

DISPATCH_RATIO = 3
"""A case is dispatch-bound if its wall time is more than this × its device time."""
CEILING_MARGIN = 1.1


def throttling(points: Sequence[Point]) -> Iterator[Finding]:
    def reasons(point: Point) -> list[list[str]]:
        return [why for p in point.record.processes if p.gpu and (why := p.gpu["throttled"])]

    if slowed := [point for point in points if reasons(point)]:
        throttled = reasons(slowed[0])
        yield Finding(
            "throttled",
            slowed,
            f"{where(slowed[0])} ran with a lowered GPU clock in {len(throttled)} of "
            f"{len(slowed[0].row.medians)} processes: {listed(sorted(set().union(*throttled)))}."
            f"{and_others(len(slowed))}",
            "Repeat it with the clocks locked below the limit, or with more cooling or power.",
        )


def dispatch(points: Sequence[Point]) -> Iterator[Finding]:
    """Find cases whose wall time is mostly spent outside the device."""
    ratios = {p: p.median / ms for p in points if (ms := p.row.device_median) and not p.ceiling}
    if bound := [point for point, ratio in ratios.items() if ratio > DISPATCH_RATIO]:
        point = max(bound, key=ratios.__getitem__)
        yield Finding(
            "dispatch-bound",
            bound,
            f"{where(point)} takes {with_unit(point)} of wall time, and only "
            f"{with_unit(point, point.row.device_median)} on the device's clock."
            f"{and_others(len(bound))} The figure says more about the host and driver.",
            "Enlarge or batch the case, and compare it with the time of an empty launch.",
        )


def swapped_directions(points: Sequence[Point]) -> Iterator[Finding]:
    """Find metrics whose `better` contradicts their unit."""
    both = {"lower", "higher"}
    if odd := [p for p in points if {p.row.better, units.usually_better(p.metric.unit)} == both]:
        yield Finding(
            "direction",
            odd,
            f"{where(odd[0])} is in {odd[0].metric.unit}, yet says that {odd[0].row.better} is "
            "better. If that is a slip, every verdict on it is reversed.",
            "Check `better` in its metric.",
        )


def disturbance(points: Sequence[Point]) -> Iterator[Finding]:
    if disturbed := [point for point in points if point.row.is_disturbed]:
        losses = [p.lost for point in disturbed for p in point.record.processes if p.disturbed]
        yield Finding(
            "busy",
            disturbed,
            f"{where(disturbed[0])} stayed disturbed, by {main_causes(losses) or 'other work'}, so "
            f"its time may be too long.{and_others(len(disturbed))}",
            "Stop the other work or raise the CPU quota, and repeat them with `run --force`. "
            "On a busy machine, use `compare --measure`.",
        )


def governor(points: Sequence[Point]) -> Iterator[Finding]:
    def name_of(point: Point) -> str:
        described = point.record.provenance.get("system", {}).get("cpu-scaling-governor")
        return str(point.record.conditions.get("governor") or described or "")

    if saving := [p for p in points if "powersave" in name_of(p) or "conservative" in name_of(p)]:
        yield Finding(
            "governor",
            saving,
            f"{saving[0].entry.target} was measured under the CPU governor `{name_of(saving[0])}`, "
            "which may keep the clock low during short cases.",
            "Set the `performance` governor and sweep again; `compare` then shows what it cost.",
        )


def _is_above(share: Share) -> bool:
    """Compare the slow end of the result's interval with the ceiling's fastest call."""
    point, ceiling = share.point, share.ceiling
    slowest = share.share * point.median / (point.row.ci_high or point.median)
    return slowest > CEILING_MARGIN * ceiling.median / (ceiling.row.min or ceiling.median)


def above_ceilings(points: Sequence[Point]) -> Iterator[Finding]:
    above = filter(_is_above, shares_of(list(points)))
    for group in grouped(above, lambda share: share.point.entry.place[:2]).values():
        worst = max(group, key=lambda share: share.share)
        yield Finding(
            "above-ceiling",
            [*(share.point for share in group), worst.ceiling],
            f"{where(worst.point)} claims {rounded(worst.rate)} {worst.ceiling.row.throughput_unit}"
            f": {worst.share:.1f}× what the `{worst.ceiling.ceiling}` probe reached there."
            f"{and_others(len(group))}",
            "Check its count of operations and bytes, and whether it uses units or a cache that "
            "the probe does not.",
        )
