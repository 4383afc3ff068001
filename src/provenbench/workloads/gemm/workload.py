"""The `gemm` workload: its inputs, reference and choice of implementation."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.worker import memory
from provenbench.worker.verdict import Wrong
from provenbench.worker.workload import Workload
from provenbench.workloads.gemm.axes import AXES, PRECISIONS, dimensions


class Gemm(Workload):
    shape = str(AXES["shape"].default)
    precision = str(AXES["precision"].default)
    implementation = str(AXES["implementation"].default)

    @property
    def backend(self) -> str:  # type: ignore[override]
        return "numpy" if self.implementation == "numpy" else "opencl"

    def setup(self, device: Any) -> None:
        self.m, self.n, self.k = dimensions(self.shape)
        self.dtype = np.dtype(PRECISIONS[self.precision])
        if self.backend == "opencl":
            if self.precision == "fp64" and not device.info["fp64"]:
                self.skip("the device has no FP64")
            device.check_buffers(self._sizes_bytes())
        memory.check_host_room(sum(self._sizes_bytes()))

        self.multiply: Callable[..., object] = lambda a, b, c: np.matmul(a, b.T, out=c)
        if self.backend == "opencl":
            module = importlib.import_module(f"{__package__}.{self.implementation}")
            self.multiply = module.Product(device, self.m, self.n, self.k, self.dtype)

    def inputs(self, rng: Generator) -> dict[str, NDArray[Any]]:
        """Uniform in −1 to 1: with a mean of zero, no error hides behind a large sum."""
        drawn = {n: rng.random((rows, self.k), self.dtype) for n, rows in self._rows().items()}
        for values in drawn.values():
            values *= 2
            values -= 1
        return drawn

    def trials(self, rng: Generator) -> list[Mapping[str, Any]]:
        """Every product is ±1, so a dropped term shows in any element at any K."""
        return [
            {
                name: (2 * rng.integers(0, 2, (rows, self.k), np.int8) - 1).astype(self.dtype)
                for name, rows in self._rows().items()
            }
        ]

    def reference(self, a: NDArray[Any], b: NDArray[Any]) -> dict[str, NDArray[Any]]:
        c = a @ b.T
        # This BLAS is also one of the rivals, so it must not be its own judge. A random
        # projection, summed by einsum without it, checks the whole product in O(n²).
        v = np.random.default_rng().standard_normal(self.n)
        projected = np.einsum("ik,k->i", a, np.einsum("jk,j->k", b, v))
        allowed = 2.0**-46 * (self.n + self.k) ** 0.5 * (self.n * self.k) ** 0.5
        if not np.abs(np.einsum("ij,j->i", c, v) - projected).max() <= allowed:
            raise Wrong("numpy's float64 product is itself wrong here, so nothing can be checked")
        return {"c": c}

    def run(self, a: Any, b: Any, c: Any) -> None:
        self.multiply(a, b, c)

    def terms(self) -> int:
        return self.k

    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def bytes(self) -> int:
        return sum(self._sizes_bytes())

    def details(self) -> Mapping[str, object]:
        return getattr(self.multiply, "details", {})

    def _rows(self) -> dict[str, int]:
        return {"a": self.m, "b": self.n}

    def _sizes_bytes(self) -> list[int]:
        counts = self.m * self.k, self.n * self.k, self.m * self.n
        return [count * self.dtype.itemsize for count in counts]
