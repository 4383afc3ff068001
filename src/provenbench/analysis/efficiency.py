"""A result's rate against its target's measured ceilings, its price and its power."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from provenbench.analysis.points import Point
from provenbench.model import units
from provenbench.model.facts import GpuSettings
from provenbench.model.measurement import Description

BANDWIDTH = "global-bandwidth"
_SETTINGS = ("driver", *GpuSettings.__annotations__)
"""A ceiling holds only for results that share these conditions with it."""
_MATRIX_BY_TYPE = {"float16": "matrix-fp16", "float64": "matrix-fp64", "complex128": "matrix-fp64"}
_BY_TYPE = {"float32": "fp32", "float64": "fp64", "complex64": "fp32", "complex128": "fp64"}

Ceilings = Mapping[str, Mapping[str, Point]]
"""The measurements of ceilings, by target and then by the ceiling's name."""


@dataclass(frozen=True)
class Share:
    """A result's rate as a share of the ceiling that it comes nearest to."""

    point: Point
    ceiling: Point
    rate: float
    """The result's rate, in the ceiling's unit."""

    @property
    def share(self) -> float:
        return self.rate / (self.ceiling.row.throughput or math.inf)


def ceilings_of(points: Iterable[Point]) -> Ceilings:
    ceilings: dict[str, dict[str, Point]] = {}
    for point in points:
        if (name := point.ceiling) and point.row.status == "ok":
            ceilings.setdefault(point.entry.target, {})[name] = point
    return ceilings


def _arithmetic_of(about: Description) -> dict[str, float | None]:
    """Return the ceiling of the units that did a result's arithmetic, and the operations they did.

    FP32 that is split into parts takes several products on the matrix units for each FP32 product.
    """
    details, flops = about.get("details", {}), about.get("flops")
    if "arithmetic" in details:
        products = str(details.get("products", 1))
        is_known = products.isdecimal()
        return {str(details["arithmetic"]): flops * int(products)} if flops and is_known else {}
    by_type = _MATRIX_BY_TYPE if details.get("units") == "matrix" else _BY_TYPE
    kinds = {by_type.get(name, "") for name in about.get("types", [])}
    return {kinds.pop(): flops} if len(kinds) == 1 else {}


def shares_of(points: list[Point]) -> Iterator[Share]:
    """Yield the shares of points of one evidence class."""
    ceilings = ceilings_of(points)
    return filter(None, (share_of(point, ceilings) for point in points))


def share_of(point: Point, ceilings: Ceilings) -> Share | None:
    """Return a result's share of its nearest ceiling, if it has one. Caches have no ceiling."""
    about, reached = point.record.about, ceilings.get(point.entry.target, {})
    if point.ceiling or point.repeats_others or not (point.median and point.ran_on_its_target):
        return None
    limits, settings = _arithmetic_of(about), point.record.stack(_SETTINGS)
    if about.get("cache") in ("exceeds", "cold"):
        limits[BANDWIDTH] = about.get("bytes")
    shares = [
        Share(point, reached[name], count / point.median / 1e6)
        for name, count in limits.items()
        if count and name in reached and reached[name].record.stack(_SETTINGS) == settings
    ]
    return max(shares, key=lambda share: share.share, default=None)


@dataclass(frozen=True)
class Efficiency:
    """A result's rate, divided by its target's price and by its power."""

    case: str
    target: str
    status: str
    rate: float
    unit: str | None
    price: float | None
    per_price: float | None
    watts: float | None
    per_watt: float | None
    power: str | None
    """Where the power or the energy comes from: `measured` or `as stated`."""
    energy_j: float | None
    """The card's measured energy for one call."""

    @property
    def work_unit(self) -> str:
        """The unit of `per_watt`. A rate over a power is work over energy, such as `GFLOP/J`."""
        unit = self.unit or ""
        return f"{unit.removesuffix('/s')}/J" if unit.endswith("/s") else f"{unit} per W".strip()


def efficiency_of(point: Point, price: float | None, watts: float | None) -> Efficiency | None:
    """Return a result's efficiency, if it has one. Measured power replaces the stated `watts`."""
    row, (rate, unit), measured = point.row, _rate(point), _measured_watts(point)
    energy_j = None if point.repeats_others else point.record.energy_j
    power = "measured" if measured or energy_j else "as stated" if watts else None
    # The energy's loop has a pace of its own, so its joules over a timed call are no real power.
    watts = None if energy_j else measured or watts
    if not (rate and (price or power) and point.ran_on_its_target):
        return None
    call_s = point.median * (units.factor(point.metric.unit, "s") or 1)
    per_watt = rate * call_s / energy_j if energy_j else watts and rate / watts
    shares = price, price and rate / price, watts, per_watt
    return Efficiency(point.name, row.target, row.status, rate, unit, *shares, power, energy_j)


def _rate(point: Point) -> tuple[float | None, str | None]:
    """Express a result as a rate, of which more is better, with its unit."""
    if point.row.throughput:
        return point.row.throughput, point.row.throughput_unit
    if point.cost and point.row.better == "higher":
        return point.median, point.row.unit
    seconds = units.factor(point.metric.unit, "s")
    return 1 / (point.cost * seconds) if point.cost and seconds else None, "runs/s"


def _measured_watts(point: Point) -> float | None:
    """Return the board's mean power, if the timed work filled most of the meter's span.

    Otherwise it is the power of a card that waits for the gate, and would flatter the result.
    """
    watts, seconds = [], units.factor(point.metric.unit, "s")
    for process, samples in zip(point.record.processes, point.samples, strict=True):
        gpu, busy_s = process.gpu, sum(samples) * (seconds or 0)
        if not gpu or not gpu["energy_j"] or not 0.5 < gpu["span_s"] < busy_s / 0.8:
            return None
        watts.append(gpu["energy_j"] / gpu["span_s"])
    return statistics.median(watts) if watts else None
