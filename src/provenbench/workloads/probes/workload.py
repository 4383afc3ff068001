"""The `probes` workload."""

from collections.abc import Mapping
from typing import Any

from numpy.random import Generator

from provenbench.model.workload import Workload
from provenbench.workloads.probes import axes


class Probes(Workload):
    """One microbenchmark of an OpenCL device, chosen by the axis `probe`."""

    backend = "opencl"
    probe = str(axes.AXES["probe"].default)

    def setup(self, device: Any) -> None:
        # These modules import pyopencl, so they load only after a target without OpenCL was
        # skipped.
        from provenbench.workloads.probes import arithmetic, forms, matrix, reading, transfers

        kinds: dict[str, Any] = dict.fromkeys(axes.ARITHMETIC, arithmetic.Arithmetic)
        kinds |= dict.fromkeys(axes.MATRIX, matrix.MatrixUnits)
        kinds |= dict.fromkeys(axes.READING, reading.ReadBandwidth)
        kinds |= {"host-to-device": transfers.ToDevice, "device-to-host": transfers.ToHost}
        kinds["launch-latency"] = transfers.LaunchLatency
        self._benchmark: forms.Microbenchmark = kinds[self.probe](self.probe, device)
        self.reference, self.run = self._benchmark.reference, self._benchmark.run

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return dict(self._benchmark.inputs(rng))

    def reset(self) -> None:
        self._benchmark.reset()

    def tolerance(self) -> float | None:
        return self._benchmark.tolerance

    def flops(self) -> float | None:
        return self._benchmark.counts.get("flops")

    def operations(self) -> float | None:
        return self._benchmark.counts.get("operations")

    def bytes(self) -> float | None:
        return self._benchmark.counts.get("bytes")

    def details(self) -> Mapping[str, object]:
        return {"ceiling": self.probe} | (
            {"form": self._benchmark.form} if self._benchmark.form else {}
        )
