"""The data, their order and the first weights, which are the same for every implementation."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from provenbench.workloads.libraries.arrays import Array
from provenbench.workloads.mlp.adamw import BETA1, BETA2, RATE
from provenbench.workloads.mlp.network import BATCH, HIDDEN, PARAMETERS, PIXELS, SHAPES


def read_set(folder: Path, name: str) -> tuple[Array, Array]:
    """Read the images and labels of `train` or `t10k`. Pinned hashes fix the headers' sizes."""
    images = np.fromfile(folder / f"{name}-images-idx3-ubyte", np.uint8, offset=16)
    labels = np.fromfile(folder / f"{name}-labels-idx1-ubyte", np.uint8, offset=8)
    return images.reshape(-1, PIXELS), labels.astype(np.int32)


@dataclass(frozen=True)
class Task:
    """One training run."""

    images: Array
    """Pixels as bytes. The network divides them by 255."""
    labels: Array
    steps: int
    order: Array
    """Each step's samples, with two more steps: the gate's, and one that a kernel reads ahead."""
    corrections: Array
    """For each step: Adam's rate / (1 − β₁ᵗ), and 1 / √(1 − β₂ᵗ)."""
    first_weights: Array

    @property
    def first_state(self) -> Array:
        """The parameters, their first moments and their second ones."""
        return np.concatenate([self.first_weights, np.zeros(2 * PARAMETERS, np.float32)])


def task_of(folder: Path, epochs: int) -> Task:
    """Make the task from a generator whose stream never changes. Epochs drop their half batch."""
    images, labels = read_set(folder, "train")
    rng, per_epoch = np.random.RandomState(0), len(images) // BATCH
    limits = {"w1": PIXELS, "b1": PIXELS, "w2": HIDDEN, "b2": HIDDEN}
    weights = [rng.uniform(-1, 1, math.prod(s)) / limits[name] ** 0.5 for name, s in SHAPES.items()]
    shuffles = [rng.permutation(len(images))[: per_epoch * BATCH] for _ in range(epochs + 1)]
    order = np.concatenate(shuffles).reshape(-1, BATCH)[: epochs * per_epoch + 2]
    count = np.arange(1, len(order) + 1)
    corrections = np.stack([RATE / (1 - BETA1**count), (1 - BETA2**count) ** -0.5], 1)
    return Task(
        images,
        labels,
        epochs * per_epoch,
        order.astype(np.int32),
        corrections.astype(np.float32),
        np.concatenate(weights).astype(np.float32),
    )
