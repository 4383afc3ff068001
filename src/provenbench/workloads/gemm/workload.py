"""The `gemm` workload: its inputs, reference, extra trials and choice of implementation."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.backends.kernels import FORMATS, MOST_GROUPS, Kernels, groups_for
from provenbench.worker.gate import memory
from provenbench.worker.gate.accuracy import FEW_ELEMENTS, default_bound
from provenbench.worker.gate.device_checks import spare_bytes
from provenbench.worker.gate.references import DeviceTrials, Sample, WithDeviceTrials
from provenbench.workloads.arrays import Array, as_bf16, checked_product, uniform
from provenbench.workloads.gemm.axes import AXES, IMPLEMENTATIONS, PRECISIONS, dimensions
from provenbench.workloads.gemm.route import Shape, ceil_div
from provenbench.workloads.libraries.call import Implementation, Tuned

_PARTS = ("allocation", "recording", "submission", "synchronisation")
MAX_CHECKED_VALUE = 2.0**16
"""The reference verifies its product only while all operands are smaller than this."""
_SAMPLED_ROWS = 96
"""How many rows of each operand the CPU multiplies, to check the device's reference."""
_Reference = Callable[[Array, Array], Mapping[str, Array]]


class Gemm(WithDeviceTrials):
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
        """Run the trials on the device, if it has room for their copies and builds the kernels."""
        if type(self) is not Gemm:  # a subclass may override the inputs or the reference
            return None
        device, shape = self.device, self.problem
        has_room = max(8 * shape.m * shape.n, sum(shape.matrix_bytes[:2])) <= spare_bytes(device)
        kernels = has_room and device.kernels(Path(__file__).with_name("device-trials"))
        return _DeviceTrials(device, kernels, shape, self.reference) if kernels else None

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
            return as_bf16(values)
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


def range_trials(rng: Generator, shape: Shape) -> Iterator[tuple[str, dict[str, Array]]]:
    """Yield a description, A and B for each trial across FP32's range.

    Kernels that split FP32 into narrower parts can fail these trials. Plain multiply-adds pass them
    all, even on hardware that flushes subnormals to zero.
    """
    a, b = (_near_one(rng, rows, shape.k) for rows in (shape.m, shape.n))
    column = np.arange(shape.k)

    def scaled(a_scale: Array | float, b_scale: Array | float) -> dict[str, Array]:
        return {"a": a * np.asarray(a_scale, np.float32), "b": b * np.asarray(b_scale, np.float32)}

    # An operand's large values meet zeros in the other operand, so the small values decide C.
    a_scale, b_scale = np.resize([1, 2.0**40, 0], shape.k), np.resize([1, 0, 2.0**40], shape.k)
    yield "a wide range within each row", scaled(a_scale, b_scale)
    exponents = 20 - column * 17 % 41
    yield "columns scaled up in A and down in B", scaled(2.0**exponents, 2.0**-exponents)

    extremes = scaled(2.0**127, 2.0**-126)
    extremes["a"][0, 0] = np.finfo(np.float32).max
    yield "A near overflow and B near underflow", extremes
    extremes = scaled(2.0**-126, 2.0**127)
    extremes["b"][-1, -1] = np.finfo(np.float32).min
    yield "A near underflow and B near overflow", extremes

    # If C has few elements, its sums may cancel by chance, and the gate then takes their scale from
    # ordinary inputs. These two trials have another scale, so they need many elements.
    if shape.m * shape.n >= FEW_ELEMENTS:
        yield "sums near overflow", scaled(2.0**64, 2.0 ** (61 - shape.k.bit_length()))
        yield "sums near underflow", scaled(2.0**-56, 2.0**-56)

    a[-1, -1] = np.nan
    a[0, 0], b[-1, shape.k // 2] = np.inf, -np.inf
    if shape.n > 2:
        b[0, 0] = 0  # times infinity
    yield "infinities and NaN", {"a": a, "b": b}


def _near_one(rng: Generator, rows: int, k: int) -> Array:
    """Draw magnitudes from 1 to 2, with random signs."""
    bits = rng.integers(2**32, size=(rows, k), dtype=np.uint32)
    bits &= 0x807FFFFF
    bits |= 0x3F800000
    return bits.view(np.float32)


class _DeviceTrials:
    """Draws a product's operands on the device, and computes the reference there."""

    def __init__(self, device: Backend, kernels: Kernels, shape: Shape, on_cpu: _Reference) -> None:
        self._device, self._launch, self._shape = device, kernels.launch, shape
        self._on_cpu, self._dtype = on_cpu, PRECISIONS[shape.precision]
        self._format = np.int32(FORMATS.index(self._dtype.replace("uint16", "bfloat16")))

    def inputs(self, rng: Generator, signs: bool = False) -> dict[str, object]:
        operands = {}
        for name, rows in ("a", self._shape.m), ("b", self._shape.n):
            operands[name] = self._device.allocate(np.empty((rows, self._shape.k), self._dtype))
            count, seed = rows * self._shape.k, rng.integers(2**64, dtype=np.uint64)
            arguments = self._format, np.uint64(count), seed, np.int32(signs)
            self._launch("draw", groups_for(count), operands[name], *arguments)
        return operands

    def trials(self, rng: Generator) -> list[Mapping[str, object]]:
        return [self.inputs(rng, signs=True)]

    def reference(self, inputs: Mapping[str, object]) -> dict[str, object]:
        m, n, k = self._shape.m, self._shape.n, self._shape.k
        c = self._device.allocate(np.empty((m, n)))
        groups = min(MOST_GROUPS, ceil_div(m, 64) * ceil_div(n, 64))
        sizes = map(np.uint64, (m, n, k))
        self._launch("product", groups, inputs["a"], inputs["b"], c, self._format, *sizes)
        return {"c": c}

    def sample(self, inputs: Mapping[str, Any]) -> Sample:
        """Multiply some random rows of each operand on the CPU, always including the last row."""
        rng, row_bytes = np.random.default_rng(), self._shape.row_bytes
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
