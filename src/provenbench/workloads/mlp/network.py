"""The network's sizes, the optimiser's settings, and the task's data, on the host or a device."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from provenbench.workloads.arrays import Array

# AdamW's settings, which are PyTorch's defaults.
RATE, BETA1, BETA2, EPSILON, DECAY = 1e-3, 0.9, 0.999, 1e-8, 0.01

PIXELS, HIDDEN, CLASSES, BATCH = 784, 128, 10, 64
SHAPES = {"w1": (PIXELS, HIDDEN), "b1": (HIDDEN,), "w2": (HIDDEN, CLASSES), "b2": (CLASSES,)}
PARAMETERS = sum(map(math.prod, SHAPES.values()))

_ENDS = np.cumsum([math.prod(shape) for shape in SHAPES.values()])
CONSTANTS: dict[str, float] = {"PIXELS": PIXELS, "HIDDEN": HIDDEN, "CLASSES": CLASSES}
CONSTANTS |= {"BATCH": BATCH}
CONSTANTS |= dict(zip(("B1", "W2", "B2", "PARAMETERS"), map(int, _ENDS), strict=True))
CONSTANTS |= {"BETA1": BETA1, "BETA2": BETA2, "GAIN1": 1 - BETA1, "GAIN2": 1 - BETA2}
CONSTANTS |= {"DECAY_FACTOR": 1 - RATE * DECAY, "EPSILON": EPSILON}
"""The kernels' constants. B1, W2 and B2 are offsets in the flat array of parameters."""


def c_defines() -> list[str]:
    return [f"-D{n}={v}f" if isinstance(v, float) else f"-D{n}={v}" for n, v in CONSTANTS.items()]


def split(flat: Array) -> dict[str, Array]:
    """Return a view of each layer's weights and biases in a flat array."""
    pieces = np.split(flat, _ENDS[:-1])
    return {name: piece.reshape(SHAPES[name]) for name, piece in zip(SHAPES, pieces, strict=True)}


def read_set(folder: Path, name: str) -> tuple[Array, Array]:
    """Read the images and labels of `train` or `t10k`. Pinned hashes fix the headers' sizes."""
    images = np.fromfile(folder / f"{name}-images-idx3-ubyte", np.uint8, offset=16)
    labels = np.fromfile(folder / f"{name}-labels-idx1-ubyte", np.uint8, offset=8)
    return images.reshape(-1, PIXELS), labels.astype(np.int32)


@dataclass(frozen=True)
class TrainingTask:
    images: Array
    """Pixels as bytes. The network divides them by 255."""
    labels: Array
    steps: int
    order: Array
    """Each step's sample indices, plus one step for the gate and one that a kernel reads ahead."""
    corrections: Array
    """For each step: Adam's rate / (1 − β₁ᵗ), and 1 / √(1 − β₂ᵗ)."""
    first_weights: Array

    @property
    def first_state(self) -> Array:
        """The initial parameters, then Adam's first and second moments, in one flat array."""
        return np.concatenate([self.first_weights, np.zeros(2 * PARAMETERS, np.float32)])


def make_task(folder: Path, epochs: int) -> TrainingTask:
    """Make the task, which is the same in every run. Each epoch drops its last, partial batch.

    `RandomState` is used because numpy guarantees that its stream never changes.
    """
    images, labels = read_set(folder, "train")
    rng, per_epoch = np.random.RandomState(0), len(images) // BATCH
    fan_in = {"w1": PIXELS, "b1": PIXELS, "w2": HIDDEN, "b2": HIDDEN}
    weights = [rng.uniform(-1, 1, math.prod(s)) / fan_in[name] ** 0.5 for name, s in SHAPES.items()]
    shuffles = [rng.permutation(len(images))[: per_epoch * BATCH] for _ in range(epochs + 1)]
    steps = epochs * per_epoch
    order = np.concatenate(shuffles).reshape(-1, BATCH)[: steps + 2]
    count = np.arange(1, len(order) + 1)
    corrections = np.stack([RATE / (1 - BETA1**count), (1 - BETA2**count) ** -0.5], 1).astype("f4")
    first_weights = np.concatenate(weights).astype("f4")
    return TrainingTask(images, labels, steps, order.astype(np.int32), corrections, first_weights)


class DeviceTrainer:
    """The base of the trainers that keep the data, and arrays that `start` resets, on a device."""

    def __init__(self, device: Any, task: TrainingTask) -> None:
        self.device, self.task = device, task
        self._initial_values: list[tuple[Any, Array]] = []
        device.check_buffers([task.images.nbytes, task.order.nbytes])
        self.images, self.labels = self.upload(task.images), self.upload(task.labels)
        self.order, self.corrections = self.upload(task.order), self.upload(task.corrections)
        self.losses = self.zeros(len(task.order))
        self.details: dict[str, object] = {}

    def upload(self, values: Array) -> Any:
        array = self.device.allocate(values)
        self.device.write(array, values)
        return array

    def resettable(self, values: Array) -> Any:
        """Copy an array to the device, now and again at each `start`."""
        self._initial_values.append((self.upload(values), values))
        return self._initial_values[-1][0]

    def zeros(self, *shape: int) -> Any:
        return self.resettable(np.zeros(shape, np.float32))

    def start(self) -> None:
        for array, values in self._initial_values:
            self.device.write(array, values)

    def download(self, array: Any) -> Array:
        values = np.empty(array.shape, array.dtype)
        self.device.read(array, values)
        return values
