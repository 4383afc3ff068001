"""Gives each check of `checkup` a status and a reason, and the whole machine a status."""

import functools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from provenbench.analysis.checkup.expectations import (
    TOLERANCE,
    Basis,
    Expectation,
    is_only_power_capped,
    link_gb_per_s,
    strictest_expectation,
)
from provenbench.analysis.checkup.results import TRANSFERS, CheckResult, standard_of
from provenbench.analysis.intervals import quotient_estimate
from provenbench.analysis.points import grouped
from provenbench.analysis.verdict import judge
from provenbench.model.checkup import ENDURANCE, Standard
from provenbench.model.numerals import counted, rounded
from provenbench.records.evidence import marked

Health = Literal["faulty", "slow", "inconclusive", "healthy"]
WORST_FIRST: tuple[Health, ...] = ("faulty", "slow", "inconclusive", "healthy")
WARMING, LINK, ECC = "warming", "link", "ecc"
LEAST_WARMING_S = 5
"""A device hardly warms in less time than this."""
_ROUNDS_AT_AN_END = 3


@dataclass(frozen=True)
class Check:
    """The verdict on one part of one device. A `skipped` check does not apply to the device."""

    device: str
    name: str
    status: Health | Literal["skipped"]
    reason: str
    value: float | None = None
    unit: str | None = None
    expected: float | None = None
    basis: Basis | None = None
    result: CheckResult | None = None

    def for_json(self) -> dict[str, object]:
        names = "device", "name", "status", "reason", "value", "unit", "expected", "basis"
        return {name: getattr(self, name) for name in names}


def health_of(checks: Sequence[Check]) -> Health:
    """Return the worst status. A device of which nothing was checked is not healthy."""
    statuses = {check.status for check in checks}
    devices = grouped(checks, lambda check: check.device).values()
    if not checks or any(all(check.status == "skipped" for check in own) for own in devices):
        statuses.add("inconclusive")
    return next(status for status in WORST_FIRST if status in statuses)


def checks_of(results: Sequence[CheckResult], *, by_target: bool = False) -> list[Check]:
    """Judge the results of some devices. Devices of one kind are each other's twins.

    A device is named by its model, or with `by_target` by its target, as a fleet needs.
    """
    kinds = grouped(results, lambda result: result.kind)

    @functools.cache
    def twins_speed(kind: tuple[object, ...], code: str) -> Standard | None:
        """Take the median of all devices of a kind. Of two, that is the faster."""
        has_twins = len({twin.target for twin in kinds[kind] if twin.is_standard}) > 1
        return standard_of(kinds[kind], code) if has_twins else None

    of_targets, checks = grouped(results, lambda result: result.target), []
    namesakes = grouped(of_targets.values(), lambda own: own[0].model)
    for target, own in of_targets.items():
        model, pci = own[0].model, own[0].device["pci"]
        device = f"{model} ({pci})" if pci and len(namesakes[model]) > 1 else model
        if by_target:
            device = target if model in target else f"{target} ({model})"
            device = marked(device, own[0].point.entry.evidence)
        for result in own:
            checks.append(_judged(device, result, twins_speed(result.kind, result.code)))
        checks += _derived_checks(device, {r.name: r for r in own if r.has_speed})
    return checks


def _judged(device: str, result: CheckResult, twins: Standard | None) -> Check:
    record = result.point.record
    check = Check(device, result.name, "inconclusive", record.reason or "", result=result)
    if record.status == "wrong":
        return replace(check, status="faulty")
    if record.status == "skipped" and not record.about.get("transient"):
        return replace(check, status="skipped")
    if not result.has_speed:
        return replace(check, reason=f"it could not run: {record.reason}")
    value, unit = result.shown(result.rate)
    check = replace(check, status="healthy", reason=_coverage(result), value=value, unit=unit)
    if not (expectation := strictest_expectation(result, twins)):
        return check
    check = replace(check, expected=result.shown(expectation.rate)[0])
    return _held_to(expectation, check, result.rate, result.rate_interval)


def _held_to(
    expectation: Expectation, check: Check, rate: float, interval: tuple[float, float]
) -> Check:
    """Judge a speed. It is `slow` only if its whole interval is, and nothing else took a share."""
    result, least = check.result, expectation.least_rate
    assert result
    share = f"it reached {rate / expectation.rate:.0%} of {expectation.words}"
    check, standard = replace(check, basis=expectation.basis), expectation.standard
    if standard and standard["cores"] != result.cores:
        share += f", with {_units(result, result.cores)} against {standard['cores']}"
    if result.disturbed_by:
        why = f"its answers were right, but its speed was disturbed by {result.disturbed_by}"
        return replace(check, status="inconclusive", reason=why)
    if rate >= least:
        is_telling = expectation.basis not in ("floor", "start")
        return replace(check, reason=f"{check.reason}; {share}") if is_telling else check
    if result.others_bytes:
        why = f"{share}, while another process held {result.others_bytes / 2**20:,.0f} MiB there"
        return replace(check, status="inconclusive", reason=why)
    if standard and standard["code"] != result.code:
        why = f"{share}, but another release of provenbench measured that, with other kernels"
        return replace(check, status="inconclusive", reason=why)
    estimate = quotient_estimate(least, (least, least), rate, interval)
    if judge(estimate, "higher", threshold=0).verdict != "worse":
        why = f"{share}, but its speed varied too much to tell"
        return replace(check, status="inconclusive", reason=why)
    causes = list(_circumstances(result))
    has_fewer_cores = standard and standard["cores"] > result.cores
    if result.checked["is_virtual"] and not (causes or has_fewer_cores):
        causes = ["this is a virtual machine, so the host's other guests may be the cause"]
    return replace(check, status="slow", reason="; ".join([share, *causes]))


def _units(result: CheckResult, count: int) -> str:
    return counted(count, "core" if result.is_cpu else "compute unit")


def _coverage(result: CheckResult) -> str:
    checked = result.checked
    text = f"all {checked['values']:,} checked values were right"
    if units := checked.get("units"):
        text += f", on {_units(result, units)}"
    if size := checked.get("memory_bytes"):
        text += f", in {rounded(size / 2**30)} GiB"
    return text


def _circumstances(result: CheckResult) -> Iterator[str]:
    """Give what is known of the device that could explain a speed."""
    if result.cpu_quota:
        yield f"a CPU quota limits it to {result.cpu_quota:g} cores"
    if not (card := result.card):
        return
    if card["clock_mhz"]:
        yield f"its clock was {card['clock_mhz']:,} of {result.checked['rated_clock_mhz']:,} MHz"
    if card["throttled"]:
        yield f"NVML's reasons for lowering the clock: {', '.join(card['throttled'])}"
    if (limit_w := card["power_limit_w"] or 0) < (card["default_power_limit_w"] or 0):
        yield f"its power limit is set to {limit_w} of {card['default_power_limit_w']} W"
    if temperatures := card["temperature_c"]:
        yield f"it went from {temperatures[0]} to {temperatures[-1]} °C"


def _derived_checks(device: str, results: dict[str, CheckResult]) -> Iterator[Check]:
    """Yield the checks that have no load of their own, and follow from the others' records."""
    if result := results.get(ENDURANCE):
        yield _warming(device, result)
    if (result := results.get(TRANSFERS[0])) and not result.is_cpu:
        yield _link(device, result)
    if results and not (last := max(results.values(), key=_date)).is_cpu:
        yield _ecc(device, last)


def _date(result: CheckResult) -> str:
    return result.point.record.date or ""


def _warming(device: str, result: CheckResult) -> Check:
    """Hold the last rounds of the longest load to the speed of its first rounds."""
    check = Check(device, WARMING, "healthy", "", result=result)
    if (loaded_s := result.checked["loaded_s"]) < LEAST_WARMING_S:
        why = "the load was too short to warm the device; `--seconds 30` is long enough"
        return replace(check, status="skipped", reason=why)
    rates = [result.rate_at(call_ms) for call_ms in result.point.row.medians]
    early, late = rates[:_ROUNDS_AT_AN_END], rates[-_ROUNDS_AT_AN_END:]
    (value, unit), first = result.shown(statistics.median(late)), statistics.median(early)
    reason = "; ".join([f"its speed held for {loaded_s:.0f} s", *_circumstances(result)])
    check = replace(check, reason=reason, value=value, unit=unit, expected=first)
    # At its power limit, a sound card's speed follows its temperature.
    tolerance = 1.5 * TOLERANCE if is_only_power_capped(result.card) else TOLERANCE
    expectation = Expectation(first, "start", f"its speed of {loaded_s:.0f} s before", tolerance)
    check = _held_to(expectation, check, value, (min(late), max(late)))
    if check.status == "slow" and result.checked["is_virtual"]:
        return replace(check, status="inconclusive")
    return check


def _link(device: str, result: CheckResult) -> Check:
    check, card = Check(device, LINK, "healthy", "", result=result), result.card
    if not (card and (lanes := card["link_width"]) and (most := card["max_link_width"])):
        return replace(check, status="skipped", reason="only NVML tells a link's width")
    reason = f"the PCIe {card['link_generation']} link has {lanes} of {most} lanes"
    check = replace(check, reason=reason, value=lanes, unit="lanes", expected=most)
    # A card that is faster than its PCIe link has another link to the host, such as NVLink.
    is_narrow = lanes < most and result.rate <= link_gb_per_s(card, lanes)
    return replace(check, status="slow") if is_narrow else check


def _ecc(device: str, result: CheckResult) -> Check:
    check, card = Check(device, ECC, "healthy", "", result=result), result.card
    if not card or (uncorrected := card["uncorrected_errors"]) is None:
        return replace(check, status="skipped", reason="the card has no ECC counts to read")
    reason = (
        f"ECC has counted {card['corrected_errors'] or 0:,} corrected and {uncorrected:,} "
        "uncorrected errors since the driver was loaded"
    )
    if uncorrected:
        return replace(check, status="inconclusive", reason=f"{reason}; reset it, and check again")
    return replace(check, reason=reason)
