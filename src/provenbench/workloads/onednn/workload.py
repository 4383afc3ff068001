"""The `onednn` workload. As in benchdnn, only the primitives are timed, not the reorders."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from provenbench.model.workload import Workload
from provenbench.worker.gate import memory
from provenbench.workloads.arrays import Array
from provenbench.workloads.onednn.axes import HARNESSES, Recurrent
from provenbench.workloads.onednn.dnnl import Library
from provenbench.workloads.onednn.models import Layer, Network


class OneDnn(Workload):
    """One problem of a benchdnn harness."""

    harness, problem, precision = "ip-1d", "1d:ip1", "fp32"

    def setup(self, device: Any) -> None:
        library = Library(device.library("onednn"))
        device.name_device(None, f"oneDNN {library.version}")
        device.seen["total"] = ["problem", len(HARNESSES[self.harness])]
        problem = self._problem = HARNESSES[self.harness][self.problem]
        kind: Any = Network if isinstance(problem, Recurrent) else Layer
        self._model: Network | Layer = kind(problem, self.precision)
        memory.check_host_room(4 * sum(map(math.prod, self._model.shapes.values())))
        self._pipeline = self._model.pipeline(library)
        self.reference = self._model.reference

    def inputs(self, rng: Generator) -> Mapping[str, Array]:
        return self._model.inputs(rng)

    def trials(self, rng: Generator) -> list[Mapping[str, Array]]:
        """Add no trials: the inputs' mean is zero, so a dropped term far exceeds the bound."""
        return []

    def outputs(self) -> Mapping[str, DTypeLike]:
        names = "dst", "dst_iter", "dst_iter_c"
        return {name: np.float32 for name in names if name in self._model.shapes}

    def stage_operands(self, operands: Mapping[str, Array]) -> None:
        self._pipeline.convert(operands, inward=True)

    def run(self, **_: Any) -> None:
        self._pipeline.run()

    def collect_outputs(self, outputs: Mapping[str, Array]) -> None:
        self._pipeline.convert(outputs, inward=False)

    def terms(self) -> int:
        return self._model.terms

    def tolerance(self) -> float | None:
        return self._model.tolerance

    def flops(self) -> int | None:
        return None if self.operations() else self._problem.operations

    def operations(self) -> int | None:
        return self._problem.operations if self.precision == "u8s8f32" else None

    def details(self) -> Mapping[str, object]:
        passes = "forward+backward" if self.harness == "rnn-training" else "forward"
        units = {"units": "matrix"} if self.precision == "bf16" else {}
        return {"implementation": self._pipeline.implementation, "passes": passes} | units
