"""The `gemm` workload: its inputs, reference and choice of implementation."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from provenbench.worker.gate import memory
from provenbench.worker.gate.accuracy import default_bound
from provenbench.worker.gate.references import DeviceTrials, WithDeviceTrials
from provenbench.workloads.arrays import Array, checked_product, uniform
from provenbench.workloads.gemm.axes import AXES, IMPLEMENTATIONS, PRECISIONS, dimensions
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.gemm.trials import MAX_CHECKED_VALUE, device_trials, range_trials
from provenbench.workloads.libraries.call import Implementation, Tuned

_PARTS = ("allocation", "recording", "submission", "synchronisation")


class Gemm(WithDeviceTrials):
    """A matrix product in one of the implementations."""

    shape = str(AXES["shape"].default)
    precision = str(AXES["precision"].default)
    implementation = str(AXES["implementation"].default)
    timing = "launch"

    @property
    def backend(self) -> str:  # type: ignore[override]
        return IMPLEMENTATIONS.get(self.implementation, ("opencl",))[0]

    @property
    def problem(self) -> Shape:
        return Shape(*dimensions(self.shape), self.precision)

    def candidates(self, device: Any) -> Iterable[Tuned]:
        if self.implementation not in IMPLEMENTATIONS:  # a subclass may add some
            return ()
        return self._product_class().candidates(device, self.problem)  # type: ignore[no-any-return]

    def setup(self, device: Any) -> None:
        self.m, self.n, self.k = dimensions(self.shape)
        self.dtype = np.dtype(PRECISIONS[self.precision])
        if self.implementation == "clblast-tuned" and not self.tuned:
            self.skip("CLBlast is not tuned for this case and device yet; run `provenbench tune`")
        if self.backend != "numpy":
            if self.precision == "fp64" and not device.info["fp64"]:
                self.skip("the device has no FP64")
            device.check_buffers(self.problem.matrix_bytes)
        memory.check_host_room(sum(self.problem.matrix_bytes))

        self.multiply = self._product_class()(device, self.problem, self.tuned)
        if self.timing == "operation":
            output = np.empty((self.m, self.n), self._sum_type)
            operation = self.multiply = Operation(device, self.multiply, output)
            vars(self).update(collect_outputs=operation.collect, timed_parts=operation.parts)
            device.seen["method"] = "wall time of a whole operation, with its allocation"

    def inputs(self, rng: Generator) -> dict[str, Array]:
        return self._operands(lambda shape: uniform(rng, shape, 1, self._sum_type))

    def trials(self, rng: Generator) -> list[Mapping[str, Array]]:
        """Draw operands of ±1, so that a dropped term changes the exact answer at any K."""
        return [self._operands(lambda shape: 2 * rng.integers(0, 2, shape, np.int8) - 1)]

    def edge_trials(self, rng: Generator) -> Iterable[tuple[str, Mapping[str, Array]]]:
        """Try FP32 across its range, unless a subclass overrides the inputs, reference or bound."""
        cls = type(self)
        is_inherited = all(getattr(cls, n) is getattr(Gemm, n) for n in ("inputs", "reference"))
        if self.precision == "fp32" and is_inherited and self.tolerance() is None:
            return range_trials(rng, Shape(self.m, self.n, self.k, self.precision))
        return ()

    def device_trials(self) -> DeviceTrials | None:
        if type(self) is not Gemm:  # a subclass may override the inputs or the reference
            return None
        return device_trials(self.device, self.problem, self.reference)

    def trials_are_exact(self) -> bool:
        return True

    def reference(self, a: Array, b: Array) -> dict[str, Array]:
        if self.precision == "bf16":
            a, b = ((x.astype(np.uint32) << 16).view(np.float32).astype(np.float64) for x in (a, b))
        if all(x.min() > -MAX_CHECKED_VALUE and x.max() < MAX_CHECKED_VALUE for x in (a, b)):
            return {"c": checked_product(a, b.T)}
        with np.errstate(invalid="ignore"):
            return {"c": a @ b.T}

    def run(self, a: Any, b: Any, c: Any) -> None:
        self.multiply(a, b, c)

    def outputs(self) -> Mapping[str, DTypeLike]:
        return {"c": self._sum_type}

    def terms(self) -> int:
        return self.k

    def tolerance(self) -> float | None:
        """Bound the error of the narrow precisions.

        Products of FP16 or BF16 values are exact in FP32, so only the sum has an error. Tensor
        cores truncate the sum once for every 8 or 16 terms, with a bias of at most 2⁻²³ each time.

        TF32 also drops all but 10 bits of each input. That error has a standard deviation of about
        2⁻¹¹·⁵ and a bias of 2⁻¹⁰·⁵. A bound of 2⁻⁸ covers it, and still refuses inputs cut to BF16.
        """
        if self.precision in ("fp32", "fp64"):
            return None
        summing = default_bound(np.dtype(np.float32), self.k) + self.k / 8 * 2**-23
        return summing + 2**-8 if self.precision == "tf32" else summing

    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def bytes(self) -> int:
        return sum(self.problem.matrix_bytes)

    def details(self) -> Mapping[str, object]:
        return getattr(self.multiply, "details", {})

    def _product_class(self) -> Any:
        _, module, name = IMPLEMENTATIONS[self.implementation]
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)

    @property
    def _sum_type(self) -> Any:
        return np.float64 if self.precision == "fp64" else np.float32

    def _stored(self, values: Array) -> Array:
        if self.precision == "bf16":
            return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        return values.astype(self.dtype, copy=False)

    def _operands(self, draw: Callable[[tuple[int, int]], Array]) -> dict[str, Array]:
        return {n: self._stored(draw((rows, self.k))) for n, rows in (("a", self.m), ("b", self.n))}


class Operation:
    """For `timing: operation`: a product that allocates, submits and waits, as a library would."""

    def __init__(self, device: Any, product: Implementation, like: Any) -> None:
        self._device, self._product, self._like = device, product, like
        self._marks: list[int] = []
        self.details = product.details

    def __call__(self, a: Any, b: Any, c: Any) -> None:
        device, product, is_first = self._device, self._product, not self._marks
        marks = self._marks = [perf_counter_ns()]
        self._output = device.allocate(self._like)
        product.allocate()
        marks.append(perf_counter_ns())
        submit = product.record((a, b, self._output))
        marks.append(perf_counter_ns())
        if is_first:
            product.launch_first(submit)
        else:
            submit()
        marks.append(perf_counter_ns())
        device.wait()
        marks.append(perf_counter_ns())

    def collect(self, outputs: Mapping[str, object]) -> None:
        """Copy the last call's output to the gate's buffer. This is not timed."""
        self._device.copy(outputs["c"], self._output)
        # The next call may be given this same memory, which must not already hold the right answer.
        self._device.fill(self._output, self._like.dtype.type(np.nan))
        self._device.wait()
        del self._output

    def parts(self) -> dict[str, float]:
        spans = ((end - start) / 1e6 for start, end in itertools.pairwise(self._marks))
        return dict(zip(_PARTS, spans, strict=True))
