"""Each works on 100 rows. Over 100 `percent`, some are computed a second time."""

from typing import Any

import numpy as np
from numpy.random import Generator

from provenbench import Workload

ROWS, WIDTH, TAPS = 100, 4096, 33

BLUR = """
kernel void blur(global const float *x, global float *out) {
    int column = get_global_id(0), row = get_global_id(1) % ROWS;
    float sum = 0;
    for (int tap = 0; tap < TAPS; tap++) sum += x[row * WIDTH + (column + tap) % WIDTH];
    out[row * WIDTH + column] = sum / TAPS;
}
"""


def inputs_of(rng: Generator) -> dict[str, Any]:
    return {"x": rng.random((ROWS, WIDTH), dtype=np.float32)}


class Softmax(Workload):
    def setup(self, device: Any) -> None:
        self.rows = int((self.build_folder / "percent").read_text())

    def inputs(self, rng: Generator) -> dict[str, Any]:
        return inputs_of(rng)

    def reference(self, x: Any) -> dict[str, Any]:
        return {"out": np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)}

    def run(self, x: Any, out: Any) -> None:
        for row in range(self.rows):
            powers = np.exp(x[row % ROWS] - x[row % ROWS].max())
            np.divide(powers, powers.sum(), out=out[row % ROWS])


class Blur(Workload):
    backend = "opencl"

    def setup(self, device: Any) -> None:
        self.rows = int((self.build_folder / "percent").read_text())
        self.kernel = device.build(BLUR, [f"-D{ROWS=}", f"-D{WIDTH=}", f"-D{TAPS=}"]).blur

    def inputs(self, rng: Generator) -> dict[str, Any]:
        return inputs_of(rng)

    def reference(self, x: Any) -> dict[str, Any]:
        return {"out": sum(np.roll(x, -tap, axis=1) for tap in range(TAPS)) / TAPS}

    def run(self, x: Any, out: Any) -> None:
        self.kernel(self.device.queue, (WIDTH, self.rows), (256, 1), x.data, out.data)
