"""What a target's probes say that it can do, and how near each result comes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import Point

BANDWIDTH = "global-bandwidth"
_BY_TYPE = {"float32": "fp32", "float64": "fp64", "complex64": "fp32", "complex128": "fp64"}

Ceilings = Mapping[str, Mapping[str, Point]]
"""By target, then probe."""


@dataclass(frozen=True)
class Share:
    point: Point
    probe: Point
    """The ceiling that it is nearest to."""
    rate: float
    """In that probe's unit."""

    @property
    def share(self) -> float:
        return float(self.rate / self.probe.row["throughput"])


def probe_of(point: Point) -> str | None:
    return point.record.about.get("details", {}).get("ceiling")  # type: ignore[no-any-return]


def ceilings_of(points: Iterable[Point]) -> Ceilings:
    found: dict[str, dict[str, Point]] = {}
    for point in points:
        if (name := probe_of(point)) and point.row["status"] == "ok":
            found.setdefault(point.entry.target, {})[name] = point
    return found


def shares_of(points: list[Point]) -> Iterator[Share]:
    """For points of one evidence class. Matrix units and caches have no probe, so no ceiling."""
    ceilings = ceilings_of(points)
    for point in points:
        about, own = point.record.about, ceilings.get(point.entry.target, {})
        if (
            probe_of(point)
            or point.repeats_others
            or not point.row["median"]
            or not ran_on_its_target(point)
        ):
            continue
        kinds = {_BY_TYPE.get(name, "") for name in about.get("types", [])}
        limits = {}
        if len(kinds) == 1 and about["details"].get("units") != "matrix":
            limits[kinds.pop()] = about.get("flops")
        if about.get("cache") in ("exceeds", "cold"):
            limits[BANDWIDTH] = about.get("bytes")
        shares = [
            Share(point, own[name], count / point.row["median"] / 1e6)
            for name, count in limits.items()
            if count
            and name in own
            and own[name].record.conditions.get("driver") == point.record.conditions.get("driver")
        ]
        if shares:
            yield max(shares, key=lambda share: share.share)
