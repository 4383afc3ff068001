"""Draws a product's operands on the device, and computes its reference there."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.backends.kernels import FORMATS, MOST_GROUPS, Kernels, groups_for
from provenbench.worker.gate.device_checks import spare_bytes
from provenbench.worker.gate.references import Sample
from provenbench.workloads.gemm.axes import PRECISIONS
from provenbench.workloads.gemm.route import Shape, ceil_div
from provenbench.workloads.libraries.arrays import Array

_SAMPLED_ROWS = 96
"""Of each operand, for the CPU's check."""
_Reference = Callable[[Array, Array], Mapping[str, Array]]


def of(device: Backend, shape: Shape, on_cpu: _Reference) -> "Products | None":
    """Return a shape's trials, if the device has room for the gate's copies and can build them."""
    sizes = 8 * shape.m * shape.n, (shape.m + shape.n) * shape.k * shape.stored_bytes
    kernels = max(sizes) <= spare_bytes(device) and device.kernels(
        Path(__file__).with_name("device-trials")
    )
    return Products(device, kernels, shape, on_cpu) if kernels else None


class Products:
    def __init__(self, device: Backend, kernels: Kernels, shape: Shape, on_cpu: _Reference) -> None:
        self._device, self._launch, self._shape = device, kernels.launch, shape
        self._on_cpu, self._dtype = on_cpu, PRECISIONS[shape.precision]
        self._format = np.int32(FORMATS.index(self._dtype.replace("uint16", "bfloat16")))

    def inputs(self, rng: Generator, signs: bool = False) -> dict[str, Any]:
        operands = {}
        for name, rows in ("a", self._shape.m), ("b", self._shape.n):
            operands[name] = self._device.allocate(np.empty((rows, self._shape.k), self._dtype))
            count, seed = rows * self._shape.k, rng.integers(2**64, dtype=np.uint64)
            given = self._format, np.uint64(count), seed, np.int32(signs)
            self._launch("draw", groups_for(count), operands[name], *given)
        return operands

    def trials(self, rng: Generator) -> list[Mapping[str, Any]]:
        return [self.inputs(rng, signs=True)]

    def reference(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        m, n, k = self._shape.m, self._shape.n, self._shape.k
        c = self._device.allocate(np.empty((m, n)))
        groups = min(MOST_GROUPS, ceil_div(m, 64) * ceil_div(n, 64))
        sizes = map(np.uint64, (m, n, k))
        self._launch("product", groups, inputs["a"], inputs["b"], c, self._format, *sizes)
        return {"c": c}

    def sample(self, inputs: Mapping[str, Any]) -> Sample:
        """Multiply some random rows of each operand, and always the last."""
        rng, row_bytes = np.random.default_rng(), self._shape.k * self._shape.stored_bytes
        chosen, operands = [], []
        for array in inputs["a"], inputs["b"]:
            last = array.shape[0] - 1
            chosen.append([*rng.permutation(last)[:_SAMPLED_ROWS].tolist(), last])
            rows = [self._device.read_bytes(array, n * row_bytes, row_bytes) for n in chosen[-1]]
            values = np.stack(rows).view(self._dtype)
            if values.size >= 64 and len(set(values.ravel()[:64].tolist())) < 16:
                raise Wrong("the device's random inputs hardly vary, so nothing can be checked")
            operands.append(values if self._dtype == "uint16" else values.astype(np.float64))
        return {"c": (np.ix_(*chosen), self._on_cpu(*operands)["c"])}
