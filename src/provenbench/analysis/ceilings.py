"""A target's measured ceilings, and how near each result comes to them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import Point
from provenbench.model.facts import GpuSettings
from provenbench.model.measurement import Description

BANDWIDTH = "global-bandwidth"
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


def ceiling_of(point: Point) -> str | None:
    """Return the name of the ceiling that a result measures, if it measures one."""
    return str(point.row.details.get("ceiling", "")) or None


def ceilings_of(points: Iterable[Point]) -> Ceilings:
    ceilings: dict[str, dict[str, Point]] = {}
    for point in points:
        if (name := ceiling_of(point)) and point.row.status == "ok":
            ceilings.setdefault(point.entry.target, {})[name] = point
    return ceilings


def _alike(ceiling: Point, point: Point) -> bool:
    """Return whether both were measured with the same driver and GPU settings."""
    return all(
        ceiling.record.conditions.get(name) == point.record.conditions.get(name)
        for name in ("driver", *GpuSettings.__annotations__)
    )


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
    """Yield the shares of points of one evidence class. Caches have no ceiling."""
    ceilings = ceilings_of(points)
    for point in points:
        about, reached = point.record.about, ceilings.get(point.entry.target, {})
        if (
            ceiling_of(point)
            or point.repeats_others
            or not (point.median and ran_on_its_target(point))
        ):
            continue
        limits = _arithmetic_of(about)
        if about.get("cache") in ("exceeds", "cold"):
            limits[BANDWIDTH] = about.get("bytes")
        shares = [
            Share(point, reached[name], count / point.median / 1e6)
            for name, count in limits.items()
            if count and name in reached and _alike(reached[name], point)
        ]
        if shares:
            yield max(shares, key=lambda share: share.share)
