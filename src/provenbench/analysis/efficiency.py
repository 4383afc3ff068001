"""Performance for a price, and for a watt."""

import statistics

from provenbench.analysis.points import Point
from provenbench.model import units


def rate_of(point: Point) -> tuple[float, str] | None:
    """The figure as something of which more is better."""
    row = point.row
    if row["throughput"]:
        return row["throughput"], row["throughput_unit"]
    if point.cost and row["better"] == "higher":
        return row["median"], row["unit"]
    seconds = units.factor(row["unit"], "s")
    return (1 / (point.cost * seconds), "runs/s") if point.cost and seconds else None


def ran_on_its_target(point: Point) -> bool:
    """A GPU's price and power say nothing about numpy on its host."""
    given = point.record.provenance
    return given.get("backend") != "numpy" or (given["device"] or {}).get("type") != "gpu"


def measured_watts(point: Point) -> float | None:
    """The board's mean power, if the timed work filled most of the span that the meter covers.

    Otherwise it is the power of a card that waits for the gate, and would flatter the figure.
    """
    watts, seconds = [], units.factor(point.row["unit"], "s")
    for process in point.record.processes:
        gpu = process.gpu or {}
        busy_s = sum(process.samples[point.row["metric"]]) * (seconds or 0)
        if not gpu.get("energy_j") or not 0.5 < gpu["span_s"] < busy_s / 0.8:
            return None
        watts.append(gpu["energy_j"] / gpu["span_s"])
    return statistics.median(watts) if watts else None
