"""The network's sizes, and the layout of its parameters in one flat array."""

import math

import numpy as np

from provenbench.workloads.libraries.arrays import Array
from provenbench.workloads.mlp.adamw import BETA1, BETA2, DECAY, EPSILON, RATE

PIXELS, HIDDEN, CLASSES, BATCH = 784, 128, 10, 64
SHAPES = {"w1": (PIXELS, HIDDEN), "b1": (HIDDEN,), "w2": (HIDDEN, CLASSES), "b2": (CLASSES,)}
PARAMETERS = sum(map(math.prod, SHAPES.values()))

_ENDS = np.cumsum([math.prod(shape) for shape in SHAPES.values()])
CONSTANTS: dict[str, float] = {"PIXELS": PIXELS, "HIDDEN": HIDDEN, "CLASSES": CLASSES}
CONSTANTS |= {"BATCH": BATCH}
CONSTANTS |= dict(zip(("B1", "W2", "B2", "PARAMETERS"), map(int, _ENDS), strict=True))
CONSTANTS |= {"BETA1": BETA1, "BETA2": BETA2, "GAIN1": 1 - BETA1, "GAIN2": 1 - BETA2}
CONSTANTS |= {"KEPT": 1 - RATE * DECAY, "EPSILON": EPSILON}
"""The kernels' constants. B1, W2 and B2 are offsets in the flat array of parameters."""


def c_defines() -> list[str]:
    return [f"-D{n}={v}f" if isinstance(v, float) else f"-D{n}={v}" for n, v in CONSTANTS.items()]


def split(flat: Array) -> dict[str, Array]:
    """Return a view of each layer's weights and biases in a flat array."""
    pieces = np.split(flat, _ENDS[:-1])
    return {name: piece.reshape(SHAPES[name]) for name, piece in zip(SHAPES, pieces, strict=True)}
