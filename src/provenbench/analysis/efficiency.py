"""Performance per unit of price, and per watt."""

import statistics
from dataclasses import dataclass

from provenbench.analysis.points import Point
from provenbench.model import units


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
    """Where `watts` comes from: `measured` or `as stated`."""


def efficiency_of(point: Point, price: float | None, watts: float | None) -> Efficiency | None:
    """Return a result's efficiency, if it has one. Measured power replaces the stated `watts`."""
    row, (rate, unit), measured = point.row, _rate(point), _measured_watts(point)
    power = "measured" if measured else "as stated" if watts else None
    watts = measured or watts
    if not (rate and (price or watts) and ran_on_its_target(point)):
        return None
    shares = price, price and rate / price, watts, watts and rate / watts
    return Efficiency(point.name, row.target, row.status, rate, unit, *shares, power)


def ran_on_its_target(point: Point) -> bool:
    """Return False for work on a GPU target's host, which says nothing about the GPU."""
    record = point.record
    device = record.provenance.get("device")
    if not device or device["type"] == "cpu":
        return True
    on_host = record.device == record.provenance["machine"]["cpu"]["model"]
    return not (on_host or record.provenance.get("backend") == "numpy")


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
