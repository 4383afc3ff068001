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
        # This imports pyopencl, so a target without OpenCL must be skipped first.
        from provenbench.workloads.probes.microbenchmarks import BY_PROBE

        self._benchmark = BY_PROBE[self.probe](self.probe, device)
        self.reference, self.run = self._benchmark.reference, self._benchmark.run

    def inputs(self, rng: Generator) -> Mapping[str, object]:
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
        form = self._benchmark.form
        return {"ceiling": self.probe} | ({"form": form} if form else {})
