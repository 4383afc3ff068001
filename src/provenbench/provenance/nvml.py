"""An NVIDIA GPU's clocks, throttling and energy, where NVML has them."""

import contextlib
import time
from collections.abc import Callable

from provenbench.model.facts import Device, GpuReading

# NVML's reasons for a lowered clock, less the harmless ones: idleness and the user's settings.
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal, in software",
    0x40: "thermal, in hardware",
    0x80: "power brake",
}


class Sensors:
    """A GPU's sensors. They are read before and after a case, never while it is timed."""

    def __init__(self, device: Device | None) -> None:
        self._card = None
        if device and "nvidia" in device["vendor"].lower() and device["pci"]:
            import pynvml

            self._nvml = pynvml
            with contextlib.suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                self._card = pynvml.nvmlDeviceGetHandleByPciBusId(device["pci"])

    def begin(self) -> None:
        if self._card:
            self._began_s = time.monotonic()
            self._began_mj = self._ask(self._nvml.nvmlDeviceGetTotalEnergyConsumption)

    def end(self) -> GpuReading | None:
        """Read the sensors, with the energy used since `begin`. Return None without NVML."""
        if not self._card:
            return None
        nvml = self._nvml
        reasons = self._ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        ended_mj = self._ask(nvml.nvmlDeviceGetTotalEnergyConsumption)
        throttles = [name for bit, name in _THROTTLES.items() if reasons and reasons & bit]
        return {
            "clock_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
            "max_clock_mhz": self._ask(nvml.nvmlDeviceGetMaxClockInfo, nvml.NVML_CLOCK_SM),
            "memory_clock_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
            "temperature_c": self._ask(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
            "throttled": None if reasons is None else throttles,
            "energy_j": (ended_mj - self._began_mj) / 1e3 if ended_mj and self._began_mj else None,
            "span_s": round(time.monotonic() - self._began_s, 3),
        }

    def _ask(self, query: Callable[..., int], *arguments: int) -> int | None:
        with contextlib.suppress(self._nvml.NVMLError):
            return query(self._card, *arguments)
        return None
