"""What a record says about the conditions of its own measurement."""

import statistics
from collections.abc import Iterator, Sequence

from provenbench.analysis.ceilings import ceiling_of
from provenbench.analysis.diagnoses.finding import Finding, and_others, listed, where, with_unit
from provenbench.analysis.points import Point
from provenbench.model import units
from provenbench.model.disturbance import main_causes

DISPATCH_RATIO = 3


def throttling(points: Sequence[Point]) -> Iterator[Finding]:
    def reasons(point: Point) -> list[list[str]]:
        return [why for p in point.record.processes if p.gpu and (why := p.gpu["throttled"])]

    if slowed := [point for point in points if reasons(point)]:
        found = reasons(slowed[0])
        yield Finding(
            "throttled",
            slowed,
            f"{where(slowed[0])} ran with a lowered GPU clock in {len(found)} of "
            f"{len(slowed[0].row.medians)} processes: {listed(sorted(set().union(*found)))}."
            f"{and_others(len(slowed))}",
            "Repeat it with the clocks locked below the limit, or with more cooling or power.",
        )


def dispatch(points: Sequence[Point]) -> Iterator[Finding]:
    """Find cases whose wall time is mostly spent outside the device."""
    ratios = {p: p.median / ms for p in points if (ms := p.row.device_median) and not ceiling_of(p)}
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
    odd = [
        p
        for p in points
        if {p.row.better, units.usually_better(p.metric.unit)} == {"lower", "higher"}
    ]
    if odd:
        yield Finding(
            "direction",
            odd,
            f"{where(odd[0])} is in {odd[0].metric.unit}, yet says that {odd[0].row.better} is "
            "better. If that is a slip, every verdict on it is reversed.",
            "Check `better` in its metric.",
        )


def load(points: Sequence[Point]) -> Iterator[Finding]:
    def loads(point: Point) -> tuple[float, int]:
        seen = [process.load or 0 for process in point.record.processes]
        cpus = point.record.provenance.get("machine", {}).get("cpu", {}).get("logical_cpus", 0)
        return statistics.median(seen or [0]), cpus

    if disturbed := [point for point in points if point.row.is_disturbed]:
        losses = [p.lost for point in disturbed for p in point.record.processes if p.disturbed]
        yield Finding(
            "busy",
            disturbed,
            f"{where(disturbed[0])} stayed disturbed, by {main_causes(losses) or 'other work'}, so "
            f"its time may be too long.{and_others(len(disturbed))}",
            "Stop the other work or raise the CPU quota, and repeat them with `run --force`. "
            "On a busy machine, "
            "use `compare --measure`.",
        )
    # Older records have only the load average, and the workload itself may fill every CPU.
    points = [point for point in points if point.record.set_aside is None]
    if busy := [p for p in points if loads(p)[0] > loads(p)[1] + max(2, loads(p)[1] / 4)]:
        average, cpus = max(map(loads, busy))
        yield Finding(
            "busy",
            busy,
            f"The load average reached {average:.1f} on {cpus} CPUs while {len(busy)} of the cases "
            f"on {busy[0].entry.target} were measured.",
            "Stop the other work, and repeat them with `run --force`.",
        )


def governor(points: Sequence[Point]) -> Iterator[Finding]:
    def named(point: Point) -> str:
        described = point.record.provenance.get("system", {}).get("cpu-scaling-governor")
        return str(point.record.conditions.get("governor") or described or "")

    if saving := [p for p in points if "powersave" in named(p) or "conservative" in named(p)]:
        yield Finding(
            "governor",
            saving,
            f"{saving[0].entry.target} was measured under the CPU governor `{named(saving[0])}`, "
            "which may keep the clock low during short cases.",
            "Set the `performance` governor and sweep again; `compare` then shows what it cost.",
        )
