"""The training step in WGSL: three dispatches, recorded for many steps at a time."""

from typing import Any

import numpy as np

from provenbench.model.workload import Skip
from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp import network
from provenbench.workloads.mlp.network import BATCH, CLASSES, HIDDEN, PARAMETERS, PIXELS

_FORMATS = {"fp32": 0, "fp16": 1, "bf16": 2}
_SLICES, _ITEMS, _STEPS_PER_PASS = 14, 64, 128


class Trainer(network.DeviceTrainer):
    def __init__(self, device: Any, task: network.TrainingTask, precision: str) -> None:
        if precision not in _FORMATS:
            raise Skip("Vulkan has no TF32")
        super().__init__(device, task)
        constants = network.CONSTANTS | {"SLICES": _SLICES, "ITEMS": _ITEMS}
        constants["FORM"] = _FORMATS[precision]
        typed = {n: f"{v}f" if isinstance(v, float) else f"{v}u" for n, v in constants.items()}
        program = device.build("step.wgsl", typed, checked=False)
        self._state = [self.resettable(part) for part in task.first_state.reshape(3, -1)]
        self._hidden = self.zeros(BATCH, HIDDEN)
        counters = self.resettable(np.zeros(2, np.uint32))
        bindings = {
            "images": self.images, "labels": self.labels, "order": self.order,
            "corrections": self.corrections, "counters": counters, "weights": self._state[0],
            "means": self._state[1], "squares": self._state[2],
            "partial": self.zeros(_SLICES, BATCH, HIDDEN), "hidden": self._hidden,
            "d_hidden": self.zeros(BATCH, HIDDEN), "d_logits": self.zeros(BATCH, CLASSES + 1),
            "losses": self.losses,
        }  # fmt: skip

        def kernel(entry: str, items: int, used: str) -> Any:
            arrays = (array if name in used.split() else None for name, array in bindings.items())
            return program.kernel(entry, -(-items // _ITEMS), *arrays)

        forward = _SLICES * BATCH * HIDDEN // 16
        updating = PIXELS * HIDDEN // 16 + PARAMETERS - PIXELS * HIDDEN + 1
        common = "order counters weights partial"
        self._step = [
            kernel("forward", forward, f"{common} images"),
            kernel("head", BATCH * _ITEMS, f"{common} labels hidden d_hidden d_logits"),
            kernel("update", updating, " ".join(bindings.keys() - {"labels", "partial"})),
        ]

    def advance(self, steps: int) -> None:
        for done in range(0, steps, _STEPS_PER_PASS):
            self.device.launch(*self._step * min(_STEPS_PER_PASS, steps - done))

    def read(self) -> tuple[Array, Array, Array]:
        state = np.concatenate(list(map(self.download, self._state)))
        return state, self.download(self._hidden), self.download(self.losses)
