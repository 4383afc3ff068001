"""Measures arithmetic throughput. Every step changes the answer, so a skipped step is caught."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Skip
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.workloads.matrix_units import hopper
from provenbench.workloads.probes.forms import Arrays, FastestForm

SLOT, KINDS = 192, 4
"""Each work-item reads one of KINDS sets of SLOT values, so that the reference stays cheap."""
_DIVISOR = 10007

_DEPTHS = {"fp16": 64, "bf16": 64, "tf32": 32, "fp64": 16}
"""The number of elements in a row of 128 bytes, for each precision."""
_ROWS, _COLUMNS = 64, 128  # of a warpgroup's accumulators
_WARPGROUP, _GROUP = 128, 256  # the items in a warpgroup, and in a work-group


@dataclass(frozen=True)
class _Step:
    type: str
    code: str
    reference: Callable[..., NDArray[Any]]
    steps: int
    count: int
    """The operations in a step, without the addition or XOR that chains an integer step."""


def _special(x: NDArray[Any], a: float, b: float) -> NDArray[Any]:
    return np.asarray(x + a * (np.sin(x) + np.exp2(-x) + np.log2(x) + 1 / np.sqrt(x)))


_SPECIAL = "x+a*({0}sin(x)+{0}exp2(-x)+{0}log2(x)+{0}rsqrt(x))"
_STEPS = {
    # With a = 1 and b = ±1, the values stay whole numbers that even FP16 holds exactly.
    **{
        name: _Step(type_, "x*a+b", lambda x, a, b: x * a + b, 2000, 2)
        for name, type_ in (("fp32", "float"), ("fp64", "double"), ("fp16", "half"))
    },
    "int-multiply": _Step("uint", "(x*a)^b", lambda x, a, b: (x * a) ^ b, 1000, 1),
    "int-divide": _Step("uint", "x+x/a+b", lambda x, a, b: x + x // a + b, 100, 1),
    "int-divide-constant": _Step(
        "uint", f"x+x/{_DIVISOR}u+b", lambda x, a, b: x + x // _DIVISOR + b, 100, 1
    ),
    "int-modulo": _Step("uint", "x+x%a+b", lambda x, a, b: x + x % a + b, 100, 1),
    "int-modulo-constant": _Step(
        "uint", f"x+x%{_DIVISOR}u+b", lambda x, a, b: x + x % _DIVISOR + b, 100, 1
    ),
    "int-modulo-rewritten": _Step("uint", "x+(x-x/a*a)+b", lambda x, a, b: x + x % a + b, 100, 1),
    "special-precise": _Step("float", _SPECIAL.format(""), _special, 20, 4),
    "special-native": _Step("float", _SPECIAL.format("native_"), _special, 20, 4),
}


class Arithmetic(FastestForm):
    """The throughput of one kind of operation, in long chains of dependent steps."""

    def __init__(self, name: str, device: Any) -> None:
        if name in ("fp64", "fp16") and not device.info[name]:
            raise Skip(f"the device has no {name.upper()} arithmetic")
        super().__init__(device, "arithmetic.cl")
        self._step = _STEPS[name]
        step, is_serial = self._step, runs_items_in_turn(device.queue.device)
        # A CPU's threads may take milliseconds to wake, so the quick multiply-adds need more items
        # than the slow operations.
        needs_fewer_items = device.on_host and not name.startswith("fp")
        self._items = device.info["compute_units"] * (512 if needs_fewer_items else 2048)
        group = 1 if is_serial else min(256, device.queue.device.max_work_group_size)
        kind = "flops" if name.startswith("fp") else "operations"
        self.counts = {kind: self._items * SLOT * step.steps * step.count}
        # OpenCL does not bound the native functions' error. A skipped step would be an error of 5%.
        self.tolerance = 1e-3 if name == "special-native" else None
        macros = {"T": step.type, "STEP": step.code, "STEPS": step.steps}
        input_type = "uint" if step.type == "uint" else "float"
        macros |= {"SLOT": SLOT, "KINDS": KINDS, "GIVEN": input_type}
        macros[name.upper().replace("-", "_")] = 1
        macros["UNROLLED"] = (4 if is_serial else 40) if step.steps >= 1000 else 1
        forms = [(12, 8), (12, 16), (12, 4)] if is_serial else [(8, 1), (8, 2), (4, 4)]
        for chains, width in forms:
            layout = {"CHAINS": chains, "WIDTH": width}
            self._add(f"{chains}x{width}", macros | layout, self._items, group)

    def inputs(self, rng: Generator) -> Arrays:
        if self._step.type == "uint":
            values = rng.integers(0, 2**32, KINDS * SLOT, np.uint32)
            return {"values": values, "constants": rng.integers(2**9, 2**14, 2, np.uint32) * 2 + 1}
        if self._step.reference is _special:
            values = 1 + rng.random(KINDS * SLOT, np.float32)
            return {"values": values, "constants": np.array([1 / 32, 0], np.float32)}
        values = rng.integers(-40, 40, KINDS * SLOT).astype(np.float32)
        return {"values": values, "constants": np.array([1, rng.choice([-1, 1])], np.float32)}

    def reference(self, values: NDArray[Any], constants: NDArray[Any]) -> Arrays:
        for _ in range(self._step.steps):
            values = self._step.reference(values, *constants)
        sums = values.reshape(KINDS, SLOT).sum(axis=1, dtype=values.dtype)
        return {"sums": np.resize(sums, self._items)}

    def run(self, values: Any, constants: Any, sums: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(values.data, constants.data, sums.data)
        self._launch()


class MatrixUnits(FastestForm):
    """One product that is accumulated many times, with `mma` or with Hopper's `wgmma`."""

    def __init__(self, name: str, device: Any) -> None:
        capability = hopper.capability_of(device.queue.device)
        if capability < 80:
            raise Skip("it needs NVIDIA's matrix units, from compute capability 8.0 on")
        super().__init__(device, "matrix.cl")
        precision = name.removeprefix("matrix-")
        self._depth, self._steps = _DEPTHS[precision], 1000 if precision == "fp64" else 4000
        self._items = 2 * device.info["compute_units"] * _GROUP
        products = self._items // _WARPGROUP * self._steps
        self.counts = {"flops": 2 * _ROWS * _COLUMNS * self._depth * products}
        macros = {"TILE_N": _COLUMNS, "DEPTH": self._depth, "STEPS": self._steps, "ITEMS": _GROUP}
        macros |= {"CAPABILITY": capability, f"PRECISION_{precision.upper()}": 1}
        self._add("mma", macros, self._items, _GROUP)
        if capability == hopper.HOPPER and precision != "fp64":
            with contextlib.suppress(
                cl.Error
            ):  # with such a driver, `gemm` cannot use `wgmma` either
                program = hopper.build(device, Path(__file__).with_name("matrix.cl"), macros)
                self._add_built("wgmma", program, self._items, _GROUP)

    def inputs(self, rng: Generator) -> Arrays:
        """Draw values of −1, 0 and 1, whose sums are exact in every format."""
        return {"operands": rng.integers(-1, 2, (_ROWS + 8, self._depth)).astype(np.float32)}

    def reference(self, operands: NDArray[Any]) -> Arrays:
        product = operands[:_ROWS] @ operands[_ROWS:].T
        # Lane 4g + t of warp w has rows 16w + g and 16w + g + 8, and columns 2t and 2t + 1.
        per_lane = product.reshape(4, 2, 8, 4, 2).sum(axis=(1, 4)).ravel()
        totals = self._steps * (_COLUMNS // 8) * per_lane + sum(range(_COLUMNS // 2))
        return {"totals": np.resize(totals, self._items)}

    def run(self, operands: Any, totals: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(operands.data, totals.data)
        self._launch()
