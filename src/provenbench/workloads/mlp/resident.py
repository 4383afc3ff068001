"""The base of the trainers that keep their arrays on a device, through any back end."""

from typing import Any

import numpy as np

from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp.network import Task


class Resident:
    """The task's data on the device, and the arrays that `start` resets."""

    def __init__(self, device: Any, task: Task) -> None:
        self.device, self.task = device, task
        self._first: list[tuple[Any, Array]] = []
        device.check_buffers([task.images.nbytes, task.order.nbytes])
        self.images, self.labels = self.fixed(task.images), self.fixed(task.labels)
        self.order, self.corrections = self.fixed(task.order), self.fixed(task.corrections)
        self.losses = self.zeros(len(task.order))
        self.details: dict[str, object] = {}

    def fixed(self, values: Array) -> Any:
        array = self.device.allocate(values, output=False)
        self.device.write(array, values)
        return array

    def changing(self, values: Array) -> Any:
        """Copy an array to the device, now and again at each `start`."""
        self._first.append((self.fixed(values), values))
        return self._first[-1][0]

    def zeros(self, *shape: int) -> Any:
        return self.changing(np.zeros(shape, np.float32))

    def start(self) -> None:
        for array, values in self._first:
            self.device.write(array, values)

    def fetched(self, array: Any) -> Array:
        values = np.empty(array.shape, array.dtype)
        self.device.read(array, values)
        return values
