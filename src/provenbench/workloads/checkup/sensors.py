"""Reads an NVIDIA card's clock, throttling, ECC counts and link while the card is under load."""

import collections
import statistics

from provenbench.model.checkup import POWER_CAP, CardState
from provenbench.worker.discovery import cards

# The bits of nvmlDeviceGetCurrentClocksThrottleReasons, without that of an idle card.
_REASONS = {0x2: "clock setting", 0x4: POWER_CAP, 0x8: "hardware slowdown", 0x10: "sync boost"}
_REASONS |= {0x20: "thermal, in software", 0x40: "thermal, in hardware", 0x80: "power brake"}
_SM_CLOCK, _MEMORY_CLOCK, _GPU_SENSOR = 1, 2, 0
_CORRECTED, _UNCORRECTED, _SINCE_LOADING = 0, 1, 0
_OTHERS_BYTES = 2**26
"""A change this large in the card's used memory is another process's."""


class CardWatch:
    """The readings of one check. Without NVML, every reading is None."""

    def __init__(self, pci: str | None) -> None:
        self._pci = pci
        self._uncorrected_before = self._ecc_count(_UNCORRECTED)
        self._used_bytes: int | None = None
        self._readings: dict[str, list[int]] = collections.defaultdict(list)

    def sample(self) -> None:
        """Read the values that change. The card must be busy, or it would show its idle state."""
        for name, *arguments in (
            ("ClockInfo", _SM_CLOCK),
            ("CurrentClocksThrottleReasons",),
            ("Temperature", _GPU_SENSOR),
            ("CurrPcieLinkWidth",),
        ):
            if (value := self._read(name, *arguments)) is not None:
                self._readings[name].append(value)

    def saw_another_process(self) -> bool:
        """Tell whether memory was taken or freed since the last call. A load allocates once."""
        before, self._used_bytes = self._used_bytes, cards.used_bytes(self._pci)
        return abs((self._used_bytes or 0) - (before or self._used_bytes or 0)) > _OTHERS_BYTES

    def memory_fault(self) -> str | None:
        """Describe a fault that the card itself has found in its memory."""
        if risen := (self._ecc_count(_UNCORRECTED) or 0) - (self._uncorrected_before or 0):
            return f"ECC's count of uncorrected errors rose by {risen:,} during the check"
        # The last of the four numbers says whether the remapping of a bad row has failed.
        if (rows := cards.numbers(self._pci, "nvmlDeviceGetRemappedRows", count=4)) and rows[3]:
            return "the card has a bad row of memory, and no spare row is left to replace it"
        return None

    def state(self) -> CardState | None:
        if not (readings := self._readings):
            return None
        masks, clocks = readings["CurrentClocksThrottleReasons"], readings["ClockInfo"]
        counts = {name: sum(bool(mask & bit) for mask in masks) for bit, name in _REASONS.items()}
        limit_mw, default_mw = map(
            self._read, ("EnforcedPowerLimit", "PowerManagementDefaultLimit")
        )
        return {
            "clock_mhz": statistics.median_low(clocks) if clocks else None,
            "throttled": {name: round(n / len(masks), 2) for name, n in counts.items() if n},
            "temperature_c": readings["Temperature"][:1] + readings["Temperature"][-1:],
            "power_limit_w": limit_mw and limit_mw // 1000,
            "default_power_limit_w": default_mw and default_mw // 1000,
            "memory_clock_mhz": self._read("MaxClockInfo", _MEMORY_CLOCK),
            "memory_bus_bits": self._read("MemoryBusWidth"),
            "link_generation": self._read("MaxPcieLinkGeneration"),
            "link_width": max(readings["CurrPcieLinkWidth"], default=None),
            "max_link_width": self._read("MaxPcieLinkWidth"),
            "corrected_errors": self._ecc_count(_CORRECTED),
            "uncorrected_errors": self._ecc_count(_UNCORRECTED),
        }

    def _ecc_count(self, kind: int) -> int | None:
        return self._read("TotalEccErrors", kind, _SINCE_LOADING)

    def _read(self, name: str, *arguments: int) -> int | None:
        values = cards.numbers(self._pci, f"nvmlDeviceGet{name}", *arguments)
        return values[0] if values else None
