"""The base class of the trainers that keep their arrays on a device, through any back end."""

from typing import Any

import numpy as np

from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp.network import TrainingTask


class DeviceTrainer:
    """Holds the task's data on the device, and the arrays that `start` resets."""

    def __init__(self, device: Any, task: TrainingTask) -> None:
        self.device, self.task = device, task
        self._initial_values: list[tuple[Any, Array]] = []
        device.check_buffers([task.images.nbytes, task.order.nbytes])
        self.images, self.labels = self.upload(task.images), self.upload(task.labels)
        self.order, self.corrections = self.upload(task.order), self.upload(task.corrections)
        self.losses = self.zeros(len(task.order))
        self.details: dict[str, object] = {}

    def upload(self, values: Array) -> Any:
        array = self.device.allocate(values, output=False)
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
