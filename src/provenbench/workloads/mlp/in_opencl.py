"""The built-in OpenCL training step: a single launch, with no wait on the host.

Each work-group owns some hidden units, with their weights in both layers. It computes the batch's
logits from all units' activations, updates its weights, and computes its units' activations for the
next batch. Data that other groups read is double-buffered, for odd and even steps.
"""

from typing import Any

import numpy as np
import pyopencl as cl

from provenbench.model.workload import Skip
from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp import network
from provenbench.workloads.mlp.network import BATCH, CLASSES, HIDDEN, PIXELS


class Trainer(network.DeviceTrainer):
    """The fused step, with one kernel for CPUs and another for GPUs."""

    def __init__(
        self, device: Any, task: network.TrainingTask, precision: str, form: str = ""
    ) -> None:
        if precision == "tf32":
            raise Skip("TF32 is a mode of matrix units, and this step is too small to use them")
        form = form or ("cpu" if device.on_host else "gpu")
        self._units, items = (16, 1) if form == "cpu" else (1, 256)
        if device.queue.device.max_work_group_size < items:
            raise Skip(f"it needs work-groups of {items} items")
        super().__init__(device, task)
        options = [*network.c_defines(), f"-DPRECISION_{precision.upper()}", "-cl-denorms-are-zero"]
        self._kernel = cl.Kernel(device.build(f"step-{form}.cl", options), "train")
        groups = HIDDEN // self._units
        self._state = self.resettable(self._reordered(task.first_state, to_device=True))
        self._hidden = self.zeros(2, HIDDEN, BATCH)
        published = self.zeros(2, HIDDEN + 1, CLASSES)
        launches = self.resettable(np.zeros(groups, np.int32))
        read = self.images, self.labels, self.order, self.corrections
        written = self._state, self._hidden, published, self.losses, launches
        self._kernel.set_args(*(array.data for array in (*read, *written)))
        self._launch = device.launcher(self._kernel, groups * items, items)
        self.details = {"route": f"fused-{form}"}

    def start(self) -> None:
        super().start()
        self._steps = 0

    def advance(self, steps: int) -> None:
        for _ in range(steps + (not self._steps)):  # the first launch is only a forward pass
            self._launch()
        self._steps += steps

    def read(self) -> tuple[Array, Array, Array]:
        state = self._reordered(self.download(self._state), to_device=False)
        hidden = self.download(self._hidden)[(self._steps - 1) % 2].T
        return state, hidden, self.download(self.losses)

    def _reordered(self, state: Array, *, to_device: bool) -> Array:
        """Convert to or from the device's layout, with a group's first-layer weights contiguous."""
        parts, groups = state.reshape(3, -1).copy(), HIDDEN // self._units
        shape = (PIXELS, groups) if to_device else (groups, PIXELS)
        first_layer = parts[:, : PIXELS * HIDDEN]
        first_layer[:] = first_layer.reshape(3, *shape, -1).swapaxes(1, 2).reshape(3, -1)
        return parts.ravel()
