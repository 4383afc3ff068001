"""The gate's extra trials of `gemm`: FP32 across its whole range, and trials on the device."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.backends.kernels import FORMATS, MOST_GROUPS, Kernels, groups_for
from provenbench.worker.gate.accuracy import FEW_ELEMENTS
from provenbench.worker.gate.device_checks import spare_bytes
from provenbench.worker.gate.references import Sample
from provenbench.workloads.arrays import Array
from provenbench.workloads.gemm.axes import PRECISIONS
from provenbench.workloads.gemm.route import Shape, ceil_div

MAX_CHECKED_VALUE = 2.0**16
"""The reference verifies its product only while all operands are smaller than this."""

_SAMPLED_ROWS = 96
"""How many rows of each operand the CPU multiplies, to check the device's reference."""
_Reference = Callable[[Array, Array], Mapping[str, Array]]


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


def device_trials(device: Backend, shape: Shape, on_cpu: _Reference) -> "_DeviceTrials | None":
    """Return trials on the device, if it has room for the gate's copies and builds the kernels."""
    sizes = 8 * shape.m * shape.n, (shape.m + shape.n) * shape.row_bytes
    has_room = max(sizes) <= spare_bytes(device)
    kernels = has_room and device.kernels(Path(__file__).with_name("device-trials"))
    return _DeviceTrials(device, kernels, shape, on_cpu) if kernels else None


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
