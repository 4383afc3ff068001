"""The `probes` workload."""

from collections.abc import Mapping
from typing import Any

from numpy.random import Generator

from provenbench.model.workload import Workload
from provenbench.workloads.probes import axes
from provenbench.workloads.probes.forms import Probe


class Probes(Workload):
    backend = "opencl"
    probe = str(axes.AXES["probe"].default)

    def setup(self, device: Any) -> None:
        # Here, so that a target with no OpenCL skips before these import it.
        from provenbench.workloads.probes import arithmetic, reading, transfers

        kinds: dict[str, Any] = dict.fromkeys(axes.ARITHMETIC, arithmetic.Arithmetic)
        kinds |= dict.fromkeys(axes.READING, reading.Reading)
        kinds |= zip(
            axes.TRANSFERS, (transfers.ToDevice, transfers.ToHost, transfers.Launch), strict=True
        )
        self._own: Probe = kinds[self.probe](self.probe, device)
        self.reference, self.run = self._own.reference, self._own.run

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return dict(self._own.inputs(rng))

    def reset(self) -> None:
        self._own.reset()

    def tolerance(self) -> float | None:
        return self._own.tolerance

    def flops(self) -> float | None:
        return self._own.counts.get("flops")

    def operations(self) -> float | None:
        return self._own.counts.get("operations")

    def bytes(self) -> float | None:
        return self._own.counts.get("bytes")

    def details(self) -> Mapping[str, object]:
        return {"ceiling": self.probe} | ({"form": self._own.form} if self._own.form else {})
