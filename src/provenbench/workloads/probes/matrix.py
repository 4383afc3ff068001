"""The rates of NVIDIA's matrix units, on operands that never leave the compute unit."""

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
"""The elements in 128 bytes."""
_ROWS, _COLUMNS, _WARPGROUP, _GROUP = 64, 128, 128, 256
"""A warpgroup's sums; the items in it, and in a work-group."""


class MatrixUnits(FastestForm):
    """One product added up many times, by a warp's instruction and by Hopper's warpgroup's."""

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
        defined = {"TILE_N": _COLUMNS, "DEPTH": self._depth, "STEPS": self._steps, "ITEMS": _GROUP}
        defined |= {"CAPABILITY": capability, f"PRECISION_{precision.upper()}": 1}
        self._add("mma", defined, self._items, _GROUP)
        if capability == hopper.HOPPER and precision != "fp64":
            with contextlib.suppress(cl.Error):  # such a driver keeps `gemm` to the other form too
                program = hopper.built(device, Path(__file__).with_name("matrix.cl"), defined)
                self._add_built("wgmma", program, self._items, _GROUP)

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        """Draw −1, 0 and 1, whose sums are exact in every format."""
        return {"operands": rng.integers(-1, 2, (_ROWS + 8, self._depth)).astype(np.float32)}

    def reference(self, operands: NDArray[Any]) -> Arrays:
        product = operands[:_ROWS] @ operands[_ROWS:].T
        # Lane 4g + t of warp w has rows 16w + g and 16w + g + 8, and columns 2t and 2t + 1.
        of_lanes = product.reshape(4, 2, 8, 4, 2).sum(axis=(1, 4)).ravel()
        totals = self._steps * (_COLUMNS // 8) * of_lanes + sum(range(_COLUMNS // 2))
        return {"totals": np.resize(totals, self._items)}

    def run(self, operands: Any, totals: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(operands.data, totals.data)
        self._launch()
