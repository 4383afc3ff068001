"""The speed that a check should reach: by the device's properties, its twins, or a baseline."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from provenbench.analysis.checkup.results import TRANSFERS, CheckResult
from provenbench.model.checkup import POWER_CAP, CardState, Standard

TOLERANCE = 0.12
"""A speed may be this share below the expected one. Sound cards of one model differ by less."""
# The host's memory, its NUMA nodes and its scheduler change these on a sound device too.
_HOST_BOUND_TOLERANCES = dict.fromkeys(TRANSFERS, 0.4) | {"launch": 0.6}
_VIRTUAL_MEMORY_TOLERANCE = 0.55
"""A virtual machine shares the memory's channels, and its cores move between the host's dies."""

_FP32_FLOPS = {50: 256, 60: 128, 61: 256, 70: 128, 86: 256}
"""The FLOPs of an NVIDIA compute unit in a cycle, from each compute capability on."""
# Cards of one compute capability differ in these: the H20 and H800 have some units cut down.
_DATA_CENTRE_FLOPS = {
    r"\bV100": {"fp64": 64},
    r"\bA(100|30|800)\b": {
        **{"fp64": 64, "matrix-fp64": 128, "matrix-tf32": 1024},
        **{"matrix-fp16": 2048, "matrix-bf16": 2048, "matrix-int8": 4096},
    },
    r"\bG?H[12]00\b": {
        **{"fp64": 128, "matrix-fp64": 256, "matrix-tf32": 2048},
        **{"matrix-fp16": 4096, "matrix-bf16": 4096, "matrix-fp8": 8192, "matrix-int8": 8192},
    },
}
_OTHER_GPUS_FP32_FLOPS = {"amd": 128, "advanced micro": 128, "intel": 16}
# The shares of a peak that a sound device reaches. Only an H200's were measured.
_HOPPER_SHARES: dict[object, float] = {None: 0.95, "wgmma": 0.88, "mma": 0.55}
_NVIDIA_SHARE, _HBM_SHARE, _GDDR_SHARE, _LINK_SHARE = 0.85, 0.88, 0.75, 0.55
_UNWATCHED_SHARE = 0.4
"""For a device whose clock under load is unknown. Its rated clock may be a short boost."""
_FLOOR = "the least speed that any such device has"
_HBM_BUS_BITS = 2048
_LANE_GB_PER_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
_GPU_LAUNCHES_PER_S = 10_000
_LOW_POWER_W, _LEAST_CAPPED_CLOCK, _LEAST_LOW_POWER_CLOCK = 200, 0.5, 0.35
"""A sound card's power cap takes its clock no lower than these shares of the rated clock."""


Basis = Literal["properties", "floor", "twins", "baseline", "start"]
"""What an expected speed follows from. A `floor` is far below a sound device's usual speed."""


class Expectation(NamedTuple):
    rate: float
    basis: Basis
    words: str
    """Completes "it reached 90% of …", such as `its twins' speed`."""
    tolerance: float = TOLERANCE
    standard: Standard | None = None

    @property
    def least_rate(self) -> float:
        return self.rate * (1 - self.tolerance)


def strictest_expectation(result: CheckResult, twins: Standard | None) -> Expectation | None:
    """Return the highest speed that is expected of a check, or None if nothing tells."""
    if result.is_cpu and result.name in _HOST_BOUND_TOLERANCES:
        return None  # a CPU has no link, and its launches time only the scheduler
    tolerance = _HOST_BOUND_TOLERANCES.get(result.name, TOLERANCE)
    if result.checked["is_virtual"] and result.name in ("memory", "bandwidth"):
        tolerance = _VIRTUAL_MEMORY_TOLERANCE
    expectations = list(_by_properties(result))
    if twins:
        expectations.append(_by_standard(twins, "twins", "its twins' speed"))
    if standard := result.checked.get("baseline"):
        expectations.append(_by_standard(standard, "baseline", "the baseline's speed"))
    strictest = max(expectations, key=lambda expectation: expectation.rate, default=None)
    return strictest and strictest._replace(tolerance=tolerance)


def _by_standard(standard: Standard, basis: Basis, words: str) -> Expectation:
    return Expectation(standard["rate"], basis, words, standard=standard)


def _by_properties(result: CheckResult) -> Iterator[Expectation]:
    name, card, checked = result.name, result.card, result.checked
    if flops := _flops_per_cycle(result):
        share = _NVIDIA_SHARE
        if checked["capability"] == 90:
            form = None if name == "matrix-fp64" else result.point.row.details.get("form")
            share = _HOPPER_SHARES[form]
        clock_mhz = _due_clock_mhz(checked["rated_clock_mhz"], card)
        peak = flops * clock_mhz / 1e3
        if card:
            words = f"the speed that its units allow at {clock_mhz:,} MHz"
            yield Expectation(share * peak, "properties", words)
        else:
            yield Expectation(_UNWATCHED_SHARE * peak, "floor", _FLOOR)
    elif name == "bandwidth" and card and card["memory_bus_bits"] and card["memory_clock_mhz"]:
        bits, clock_mhz = card["memory_bus_bits"], card["memory_clock_mhz"]
        share = _HBM_SHARE if bits >= _HBM_BUS_BITS else _GDDR_SHARE
        words = f"the speed that its {bits:,}-bit memory allows"
        yield Expectation(share * bits / 8 * 2 * clock_mhz / 1e3, "properties", words)
    elif name in TRANSFERS and card and (rate := link_gb_per_s(card, card["max_link_width"])):
        link = f"PCIe {card['link_generation']} ×{card['max_link_width']}"
        yield Expectation(_LINK_SHARE * rate, "floor", f"the least that {link} should give")
    elif name == "launch":
        yield Expectation(_GPU_LAUNCHES_PER_S, "floor", _FLOOR)


def link_gb_per_s(card: CardState, lanes: int | None) -> float:
    """Return the raw rate of so many lanes of a card's link, or 0 if that is not known."""
    return _LANE_GB_PER_S.get(card["link_generation"] or 0, 0) * (lanes or 0)


def _flops_per_cycle(result: CheckResult) -> float | None:
    """Count the operations that the whole device can do in one cycle, if that is known."""
    name, device, checked = result.name, result.device, result.checked
    units = device["compute_units"] or 0
    if not checked["rated_clock_mhz"]:
        return None
    if result.is_cpu:  # with one multiply-add pipe in each core; most cores have two
        cpu = result.point.record.provenance["machine"]["cpu"]
        threads_per_core = max(kind["threads_per_core"] or 2 for kind in cpu["core_types"])
        lanes = checked["vector_lanes"] * {"fp32": 1, "fp64": 0.5}.get(name, 0)
        is_native = not device["name"].startswith("llvmpipe")  # which emulates `fma`
        threads = min(result.cores, result.cpu_quota or units)
        return is_native * 2 * lanes * threads / threads_per_core
    if name == "fp32" and (capability := checked["capability"]) >= min(_FP32_FLOPS):
        return units * _FP32_FLOPS[max(since for since in _FP32_FLOPS if since <= capability)]
    if name == "fp32":
        vendor = device["vendor"].lower()
        return next((units * n for v, n in _OTHER_GPUS_FP32_FLOPS.items() if v in vendor), None)
    tables = (
        table for model, table in _DATA_CENTRE_FLOPS.items() if re.search(model, result.model)
    )
    return units * next(tables, {}).get(name, 0)


def is_only_power_capped(card: CardState | None) -> bool:
    """Tell whether a card lowered its clock only to keep to the power limit that its maker set."""
    if not card or set(card["throttled"]) != {POWER_CAP}:
        return False
    return (card["power_limit_w"] or 0) >= (card["default_power_limit_w"] or 0)


def _due_clock_mhz(rated_mhz: int, card: CardState | None) -> int:
    """Return the rated clock, or the lower clock that a sound card takes at its power limit."""
    if not (card and card["clock_mhz"] and is_only_power_capped(card)):
        return rated_mhz
    is_low_power = (card["default_power_limit_w"] or 0) < _LOW_POWER_W
    least_share = _LEAST_LOW_POWER_CLOCK if is_low_power else _LEAST_CAPPED_CLOCK
    return min(rated_mhz, max(card["clock_mhz"], round(least_share * rated_mhz)))
