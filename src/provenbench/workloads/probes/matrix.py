"""Measures the throughput of NVIDIA's tensor cores, on operands that never leave the SM."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Skip
from provenbench.workloads.matrix_units import hopper
from provenbench.workloads.probes.forms import Arrays, FastestForm

_DEPTHS = {"fp16": 64, "bf16": 64, "tf32": 32, "fp64": 16}
"""The number of elements in a row of 128 bytes, for each precision."""
_ROWS, _COLUMNS = 64, 128  # of a warpgroup's accumulators
_WARPGROUP, _GROUP = 128, 256  # the items in a warpgroup, and in a work-group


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

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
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
