"""One check's result on one device, with the facts that its verdict needs."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from provenbench.analysis.points import Point
from provenbench.model.checkup import AXIS, CardState, Checked, Standard
from provenbench.model.disturbance import Lost, is_disturbed, main_causes
from provenbench.model.facts import Device
from provenbench.workloads.checkup.axes import WEIGHTS

TRANSFERS = ("host-to-device", "device-to-host")
_NO_QUOTA: Lost = {"quota": 0.0}


@dataclass(frozen=True, eq=False)
class CheckResult:
    point: Point

    @property
    def name(self) -> str:
        return str(self.point.record.axes[AXIS])

    @property
    def target(self) -> str:
        return self.point.entry.target

    @property
    def device(self) -> Device:
        device = self.point.record.provenance["device"]
        assert device
        return device

    @property
    def is_cpu(self) -> bool:
        return self.device["type"] == "cpu"

    @property
    def model(self) -> str:
        """The device's name. A CPU's is its maker's, since each driver names a CPU differently."""
        cpu = self.point.record.provenance["machine"]["cpu"]
        return cpu["model"] if self.is_cpu else self.device["name"]

    @property
    def kind(self) -> tuple[object, ...]:
        """A key that is equal for one check on devices that should be equally fast."""
        if not self.is_cpu:
            return self.name, self.model, self.device["compute_units"]
        cores = self.point.record.provenance["machine"]["cpu"]["logical_cpus"]
        return self.name, self.model, cores, self.device["platform"], self.device["driver"]

    @property
    def cores(self) -> int:
        """How many of a CPU's cores the check could use, or a GPU's compute units."""
        units = self.device["compute_units"] or 0
        usable = self.point.record.provenance["machine"]["cpu"]["usable_cpus"]
        return min(units, usable) if self.is_cpu else units

    @property
    def code(self) -> str:
        """A digest of the check's kernels and of the code that times them."""
        return str(self.point.record.conditions["source"])

    @property
    def checked(self) -> Checked:
        return self.point.record.about["checked"]

    @property
    def card(self) -> CardState | None:
        return self.checked.get("card")

    @property
    def has_speed(self) -> bool:
        return self.point.row.median is not None

    @property
    def is_standard(self) -> bool:
        """Whether another device may be held to this result's speed."""
        return self.has_speed and not self.disturbed_by

    @functools.cached_property
    def disturbed_by(self) -> str:
        """Name the other work that took a share of the device. A CPU quota is no other work."""
        record = self.point.record
        losses: list[Lost] = [process.lost | _NO_QUOTA for process in record.processes]
        tolerated = record.protocol["disturbance"]
        return main_causes(lost for lost in losses if is_disturbed(lost, tolerated))

    @property
    def cpu_quota(self) -> float | None:
        """How many cores' time the machine's control group grants, if that limits this device."""
        machine = self.point.record.provenance["machine"]
        quota = machine["allowance"]["cpu_quota"]
        return quota if self.is_cpu and quota and quota < machine["cpu"]["usable_cpus"] else None

    @functools.cached_property
    def rate(self) -> float:
        """The throughput, or launches per second. Higher is better."""
        return self.point.row.throughput or 1e3 / self.point.median

    @property
    def rate_interval(self) -> tuple[float, float]:
        shortest_ms, longest_ms = self.point.row.interval
        return self.rate_at(longest_ms), self.rate_at(shortest_ms)

    def rate_at(self, call_ms: float) -> float:
        return self.rate * self.point.median / call_ms

    def shown(self, rate: float) -> tuple[float, str]:
        """Return a rate as the user sees it, with its unit. A launch is shown as its time."""
        unit = self.point.row.throughput_unit
        return (rate, unit) if unit else (1e6 / rate, "µs")

    @functools.cached_property
    def others_bytes(self) -> int:
        """The memory that other processes held on the card."""
        readings = (process.gpu for process in self.point.record.processes if process.gpu)
        return max((reading.get("others_bytes", 0) for reading in readings), default=0)


def standard_of(results: Iterable[CheckResult], code: str) -> Standard | None:
    """Return the median of some results of one check, preferring those that `code` measured."""
    usable = [result for result in results if result.is_standard]
    chosen = [result for result in usable if result.code == code] or usable
    if not chosen:
        return None
    middle = sorted(chosen, key=lambda result: result.rate)[len(chosen) // 2]
    return {"rate": middle.rate, "code": middle.code, "cores": middle.cores}


def check_results(points: Iterable[Point]) -> list[CheckResult]:
    """Pick the results of `checkup`, under whatever name a study has given that workload."""
    return [
        CheckResult(point)
        for point in points
        if point.record.is_checkup
        and point.record.axes.get(AXIS) in WEIGHTS
        and point.record.provenance.get("device")
    ]
