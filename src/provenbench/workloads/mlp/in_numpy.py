"""The training step in numpy. The optimiser works in place, on one array of all the parameters."""

from typing import Any

import numpy as np

from provenbench.model.workload import Skip
from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp import network
from provenbench.workloads.mlp.network import BATCH, BETA1, BETA2, DECAY, EPSILON, HIDDEN, RATE


class Trainer:
    def __init__(self, device: Any, task: network.TrainingTask, precision: str) -> None:
        if precision != "fp32":
            raise Skip(f"numpy's BLAS has no {precision.upper()} product")
        self.task, self._images = task, task.images / np.float32(255)
        self.gradient, self._scratch = np.empty((2, network.PARAMETERS), np.float32)
        self._gradients = network.split(self.gradient)
        self.details: dict[str, object] = {}

    def start(self) -> None:
        self.number, self._state = 0, self.task.first_state.reshape(3, -1)
        self._weights = network.split(self._state[0])
        self._hidden = np.zeros((BATCH, HIDDEN), np.float32)
        self._losses = np.zeros(len(self.task.order), np.float32)

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.differentiate(self.task.order[self.number])
            self.update()
            self.number += 1

    def differentiate(self, samples: Array) -> None:
        weights, gradients, x = self._weights, self._gradients, self._images[samples]
        at_label = np.arange(BATCH), self.task.labels[samples]
        hidden = np.matmul(x, weights["w1"], out=self._hidden)
        hidden += weights["b1"]
        np.maximum(hidden, 0, out=hidden)
        logits = hidden @ weights["w2"] + weights["b2"]
        d_logits = np.exp(logits - logits.max(axis=1, keepdims=True))
        d_logits /= d_logits.sum(axis=1, keepdims=True)
        self._losses[self.number] = -np.log(d_logits[at_label]).mean()
        d_logits[at_label] -= 1
        d_logits /= BATCH
        d_hidden = d_logits @ weights["w2"].T
        d_hidden *= hidden > 0
        np.matmul(x.T, d_hidden, out=gradients["w1"])
        np.matmul(hidden.T, d_logits, out=gradients["w2"])
        d_hidden.sum(axis=0, out=gradients["b1"])
        d_logits.sum(axis=0, out=gradients["b2"])

    def update(self) -> None:
        (weights, mean, square), gradient, scratch = self._state, self.gradient, self._scratch
        rate, unbias = self.task.corrections[self.number]
        mean *= BETA1
        mean += np.multiply(gradient, 1 - BETA1, out=scratch)
        square *= BETA2
        np.square(gradient, out=scratch)
        square += np.multiply(scratch, 1 - BETA2, out=scratch)
        np.sqrt(square, out=scratch)
        scratch += EPSILON / unbias
        np.divide(mean, scratch, out=scratch)
        weights *= 1 - RATE * DECAY
        weights -= np.multiply(scratch, rate / unbias, out=scratch)
        if self.number % 128 == 127:  # an idle weight's mean would turn subnormal, which is slow
            mean[np.abs(mean) < 1e-30] = 0

    def read(self) -> tuple[Array, Array, Array]:
        return self._state, self._hidden, self._losses
