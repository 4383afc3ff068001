"""Reads the energy of the CPU packages around a command, through Linux's RAPL counters."""

import threading
from pathlib import Path

from provenbench.model.workload import Skip, Unavailable

POWERCAP = Path("/sys/class/powercap")
LEAST_MS = 20
"""The counters move about once a millisecond, which would be too much of a shorter run."""
_POLL_S = 10
"""A counter wraps around after a minute at the soonest, so it is read more often than that."""


class EnergyMeter:
    """The energy of all packages, from the moment at which this is made until `stop`."""

    def __init__(self) -> None:
        """Raise Skip, with the reason, if the counters cannot be read."""
        # The zones of cores and memory lie within a package's, and `psys` is the whole board.
        zones = [
            z for z in POWERCAP.glob("intel-rapl:*") if _text(z / "name").startswith("package")
        ]
        if not zones:
            raise Skip(
                f"this machine has no RAPL counters in {POWERCAP}, so a CPU's energy cannot be "
                "read; virtual machines and Arm CPUs have none"
            )
        self._ranges_uj = {zone: int(_text(zone / "max_energy_range_uj")) for zone in zones}
        self._last_uj = {zone: int(_text(zone / "energy_uj")) for zone in zones}
        self._total_uj, self._is_stopped = 0, threading.Event()
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._poller.start()

    def stop(self) -> None:
        self._is_stopped.set()
        self._poller.join()

    def joules(self, wall_ms: float) -> float:
        """Return the energy of a run that took so long, or raise Skip."""
        if wall_ms < LEAST_MS:
            raise Skip(
                f"its run of {wall_ms:.2g} ms is too short for the steps of the energy counters; "
                f"give it at least {LEAST_MS} ms of work"
            )
        if not self._total_uj:
            raise Unavailable("the RAPL counters did not move, so a CPU's energy cannot be read")
        return self._total_uj / 1e6

    def _poll(self) -> None:
        while True:
            is_last = self._is_stopped.wait(_POLL_S)
            for zone, last_uj in self._last_uj.items():
                now_uj = self._last_uj[zone] = int(_text(zone / "energy_uj"))
                self._total_uj += (now_uj - last_uj) % self._ranges_uj[zone]
            if is_last:
                return


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except PermissionError:
        raise Unavailable(
            f"only root may read the RAPL counters, so a CPU's energy cannot be read; "
            f"`sudo chmod a+r {POWERCAP}/intel-rapl:*/energy_uj` allows it until the next boot"
        ) from None
