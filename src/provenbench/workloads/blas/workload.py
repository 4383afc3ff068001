"""The `blas` workload: its inputs, its reference, and its counts of operations and bytes."""

import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from provenbench.model.workload import Workload
from provenbench.worker.gate import memory
from provenbench.workloads.arrays import Array, checked_product, uniform
from provenbench.workloads.libraries.call import BlasCall, Launch

_MODULES = {"numpy": "libraries.cblas", "cublas": "libraries.cublas", "clblas": "blas.clblas"}


class Blas(Workload):
    """One BLAS routine in one library. Each library's module has a class `Routine`."""

    suite = panel = ""
    routine, precision, implementation = "gemm", "fp32", "clblast"
    n, batch, incx, incy = 512, 1, 1, 1
    layout, transa, transb, side, triangle = "column", "N", "N", "left", "upper"

    @property
    def backend(self) -> str:  # type: ignore[override]
        return {"numpy": "numpy", "cublas": "cuda"}.get(self.implementation, "opencl")

    def setup(self, device: Any) -> None:
        options = {n: getattr(self, n) for n in ("layout", "transa", "transb", "side", "triangle")}
        sizes = dict.fromkeys("mnk", self.n)
        strides = dict.fromkeys("abc", self.n) | {"x": self.incx, "y": self.incy}
        scalar = 2 + 0.5j if self.precision.startswith("complex") else 2  # as in CLBlast's clients
        call = self._call = BlasCall(
            self.routine, self.precision, sizes, strides, options, scalar, scalar, self.batch
        )
        if self.implementation == "clblast-tuned" and not self.tuned:
            self.skip("no parameters yet; run `provenbench tune` on the files of CLBlast's tuners")
        sizes_bytes = [self.batch * call.elements(n) * call.dtype.itemsize for n in call.operands]
        if self.backend == "opencl":
            needs = {"H": "fp16", "D": "fp64", "Z": "fp64"}.get(call.letter)
            if needs and not device.info[needs]:
                self.skip(f"the device has no {needs.upper()}")
        name = _MODULES.get(self.implementation, "libraries.clblast")
        module = importlib.import_module(f"provenbench.workloads.{name}")
        self._routine = module.Routine(device, call, self.tuned)
        if self.backend != "numpy":
            device.check_buffers(sizes_bytes)
        memory.check_host_room(sum(sizes_bytes))
        self._launch: Launch | None = None

    def inputs(self, rng: Generator) -> dict[str, Array]:
        """Draw values from −2 to 2, as CLBlast's benchmark clients do."""
        drawn_as = "f8" if self._call.letter in "DZ" else "f4"
        return self._operands(lambda count: uniform(rng, count, 2, drawn_as))

    def trials(self, rng: Generator) -> list[Mapping[str, Array]]:
        """Draw operands of ±1, so that a dropped term changes the exact answer."""

        def draw(count: int) -> Array:
            signs: Array = 2 * rng.integers(0, 2, count, np.int8) - 1
            # FP16 holds whole numbers only up to 2,048, so zeros keep its sums small.
            return signs * (rng.random(count) < 512 / self.n) if self._call.letter == "H" else signs

        return [self._operands(draw)] if self._call.unbatched != "axpy" else []

    def trials_are_exact(self) -> bool:
        return True

    def reference(self, **operands: Array) -> dict[str, Array]:
        call, name = self._call, self._call.operands[-1]
        out = operands[name]
        if name == "c":
            c, updated = self._matrix(out), self._product(operands)
            updated *= call.alpha
            updated += call.beta * c
            np.copyto(c, updated, where=self._triangle() if call.unbatched == "syrk" else True)
            return {"c": out}
        x, y = operands["x"][:, :: self.incx], out[:, :: self.incy]
        if call.unbatched == "gemv":
            y += np.einsum("bij,bj->bi", self._matrix(operands["a"], self.transa), x)
            y *= call.alpha  # beta has the same value
        else:
            y += call.alpha * x
        return {"y": out}

    def run(self, **buffers: Any) -> None:
        if self._launch:
            self._launch()
        else:  # the harness passes the same buffers to every call, and does not time the first
            self._launch = self._routine.first_call([buffers[n] for n in self._call.operands])

    def terms(self) -> int:
        parts = 2 if self._call.dtype.kind == "c" else 1
        return 1 if self._call.unbatched == "axpy" else self.n * parts

    def tolerance(self) -> float | None:
        """Allow 4·u·√K in FP16, since a BLAS also sums in FP16. The exact trial is stricter."""
        if self.precision != "fp16" or self._call.unbatched == "axpy":
            return None
        return 4 * 2**-11 * math.sqrt(max(self.n, 16))

    def flops(self) -> int | None:
        """Count operations, except for the memory-bound routines, whose rate is in GB/s."""
        per_term = {"gemm": 2, "symm": 2, "syrk": 1}.get(self._call.unbatched)
        real_products = 4 if self._call.dtype.kind == "c" else 1
        return per_term and per_term * self.n**3 * self.batch * real_products

    def bytes(self) -> int:
        n = self.n
        counts = {"axpy": 3 * n, "gemv": n * n + 3 * n, "syrk": 2 * n * n}
        return counts.get(self._call.unbatched, 4 * n * n) * self.batch * self._call.dtype.itemsize

    def details(self) -> Mapping[str, object]:
        return dict(self._routine.details)

    def _operands(self, draw: Callable[[int], Array]) -> dict[str, Array]:
        call, real = self._call, np.finfo(self._call.dtype).dtype
        parts = call.dtype.itemsize // real.itemsize
        return {
            name: draw(self.batch * call.elements(name) * parts)
            .astype(real, copy=False)
            .view(call.dtype)
            .reshape(self.batch, -1)
            for name in call.operands
        }

    def _matrix(self, stored: Array, transpose: str = "N") -> Array:
        """View a stored operand as a batch of matrices, oriented as the routine reads them."""
        matrices = stored.reshape(self.batch, self.n, self.n)
        is_transposed = (self.layout == "column") != (transpose == "T")
        return matrices.swapaxes(1, 2) if is_transposed else matrices

    def _triangle(self) -> Array:
        lower = np.tri(self.n, dtype=bool)
        return lower if self.triangle == "lower" else lower.T

    def _product(self, operands: Mapping[str, Array]) -> Array:
        a = self._matrix(operands["a"], self.transa)
        if self._call.unbatched == "syrk":
            return checked_product(a, a.swapaxes(1, 2))
        b = self._matrix(operands["b"], self.transb)
        if self._call.unbatched == "symm":  # the other triangle holds values that must not be read
            a = np.where(self._triangle(), a, a.swapaxes(1, 2))
        return checked_product(a, b) if self.side == "left" else checked_product(b, a)
