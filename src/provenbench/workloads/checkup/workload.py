"""The `checkup` workload: one case for each check, which is one long process."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from provenbench.model.checkup import ENDURANCE, Checked
from provenbench.model.measurement import Measurement
from provenbench.model.workload import Wrong
from provenbench.worker.timing.sampling import SelfTimed
from provenbench.workloads.checkup.axes import MATRIX, WEIGHTS
from provenbench.workloads.checkup.sensors import CardWatch

if TYPE_CHECKING:
    from provenbench.workloads.checkup.load import Load

_CPU_INFO = Path("/proc/cpuinfo")
_LEAST_LOADED_SHARE = 0.5
"""Opening the device and compiling count towards a check's time, but take at most this share."""
_GPU_CLOSING_S = 0.7
"""About how long a GPU's driver takes to let a process go, which counts towards its time too."""


class Checkup(SelfTimed):
    """Loads one part of an OpenCL device, chosen by the axis `check`, and checks every result."""

    backend = "opencl"
    check = ENDURANCE

    def __init__(self) -> None:
        self._began = time.perf_counter()

    def setup(self, device: Any) -> None:
        # These import pyopencl, so a target without OpenCL must be skipped first.
        from provenbench.workloads.checkup.loads import BY_CHECK
        from provenbench.workloads.matrix_units.hopper import capability_of

        self._capability = capability_of(device.queue.device)
        weights = (w for name, w in WEIGHTS.items() if self._capability >= 80 or name not in MATRIX)
        self._seconds = self.seconds * WEIGHTS[self.check] / sum(weights)
        self._watch = CardWatch(device.info["pci"])
        self._load: Load = BY_CHECK[self.check](self.check, device, self._seconds)

    def measure(self) -> Measurement:
        from provenbench.workloads.checkup.rounds import run_rounds, size_launches

        load, rng = self._load, np.random.default_rng()
        try:
            size_launches(load, rng)
            began = time.perf_counter()
            end = self._began + self._seconds - (0 if self.device.on_host else _GPU_CLOSING_S)
            left_s = max(end - began, _LEAST_LOADED_SHARE * self._seconds)
            rounds = run_rounds(load, self._watch, rng, left_s)
            loaded_s = time.perf_counter() - began
            load.finish(rng)
            load.log.collect()
        except Exception:  # a fault may be what ended the context, and is the better answer
            self._require_no_fault()
            raise
        self._require_no_fault()
        about = load.counts | {"details": dict(load.details), "checked": self._checked(loaded_s)}
        about["method"] = "mean wall time of a checked call, under sustained load"
        return {"samples": {}, "rounds": rounds, "about": about}

    def _require_no_fault(self) -> None:
        faults = [self._load.wrong_values(), self._watch.memory_fault()]
        if any(faults):
            raise Wrong("; ".join(filter(None, faults)))

    def _checked(self, loaded_s: float) -> Checked:
        load, opencl = self._load, self.device.queue.device
        checked: Checked = {
            "values": load.log.checked,
            "loaded_s": round(loaded_s, 2),
            "rated_clock_mhz": opencl.max_clock_frequency,
            "capability": self._capability,
            "vector_lanes": opencl.native_vector_width_float,
            "is_virtual": self.device.on_host and " hypervisor" in _CPU_INFO.read_text(),
        }
        if load.units:
            checked["units"] = load.units
        if load.memory_bytes:
            checked["memory_bytes"] = load.memory_bytes
        if card := self._watch.state():
            checked["card"] = card
        return checked
