"""The `mlp` workload, and its checks in float64: of a single step, and of a whole run's state."""

import importlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from provenbench.model.workload import Stateful, Wrong
from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp import network
from provenbench.workloads.mlp.axes import BACKENDS
from provenbench.workloads.mlp.network import BATCH, BETA1, BETA2, DECAY, EPSILON, RATE

State = Mapping[str, Array]
MIN_ACCURACY, MIN_EPOCHS = 0.85, 5
_LAST_STEPS = 200
# Each precision's tolerance for the hidden layer, and for all other arrays. The hidden layer is a
# single product, so its error shows the precision. The gradients pass through a softmax, which
# magnifies the error of logits of ten or more.
_TOLERANCES = {
    "fp32": (1e-5, 2e-4),
    "tf32": (3e-3, 3e-2),
    "fp16": (3e-3, 3e-2),
    "bf16": (2e-2, 0.2),
}


class Mlp(Stateful):
    """A training run. Each back end's module, `in_BACKEND`, has a class `Trainer`."""

    precision, implementation, epochs = "fp32", "builtin", 5
    unit_of_work = "samples"

    @property
    def backend(self) -> str:  # type: ignore[override]
        return BACKENDS[self.implementation]

    def setup(self, device: Any) -> None:
        folder = device.dataset("fashion-mnist")
        self.task, self._test = (
            network.make_task(folder, self.epochs),
            network.read_set(folder, "t10k"),
        )
        module = importlib.import_module(f"{__package__}.in_{self.backend}")
        options = {"graph": True} if self.implementation == "pytorch-graph" else {}
        self.trainer = module.Trainer(device, self.task, self.precision, **options)
        if self.epochs < MIN_EPOCHS:
            self.notes = [f"a run of under {MIN_EPOCHS} epochs has no gate on its accuracy"]

    def length(self) -> int:
        return self.task.steps

    def start(self) -> None:
        self.trainer.start()

    def advance(self, steps: int) -> None:
        self.trainer.advance(steps)

    def state(self) -> dict[str, Array]:
        flat, hidden, losses = self.trainer.read()
        prefixes = "", "mean gradient of ", "mean square gradient of "
        return {"hidden": hidden, "loss": losses} | {
            prefix + name: array
            for prefix, part in zip(prefixes, flat.reshape(3, -1), strict=True)
            for name, array in network.split(part).items()
        }

    def reference_step(self, number: int, before: State, after: State) -> State:
        return _one_step(self.task, number, before, after)

    def step_tolerance(self, name: str) -> float:
        """Return an array's tolerance. Weights get FP32's, since the update is always in FP32."""
        return _TOLERANCES["fp32" if name in network.SHAPES else self.precision][name != "hidden"]

    def converged(self, state: State) -> Mapping[str, float]:
        _require_every_step(self.task, state)
        images, labels = self._test
        accuracy = float((_forward(state, images / 255)[1].argmax(axis=1) == labels).mean())
        if self.epochs >= MIN_EPOCHS and not accuracy >= MIN_ACCURACY:
            raise Wrong(f"its test accuracy is {accuracy:.1%}, under {MIN_ACCURACY:.0%}")
        return {"accuracy": accuracy}

    def work_per_step(self) -> int:
        return BATCH

    def details(self) -> Mapping[str, object]:
        gates = "steps and accuracy" if self.epochs >= MIN_EPOCHS else "steps only"
        return {"gates": gates, **self.trainer.details}


def _forward(weights: State, x: Array) -> tuple[Array, Array]:
    """Return the hidden layer, and the logarithms of the classes' probabilities."""
    hidden = np.maximum(x @ weights["w1"] + weights["b1"], 0)
    logits = hidden @ weights["w2"] + weights["b2"]
    return hidden, logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _one_step(task: network.TrainingTask, number: int, before: State, after: State) -> State:
    """Return the state that step `number` must leave.

    The first moment moves by a tenth of the gradient, so checking that moment checks the gradient.
    Two things have no bounded error: which side of zero a ReLU's input falls on, and Adam's step
    where a gradient is near zero. For these, the reference takes the values in `after`, which are
    checked separately.
    """
    x, labels = task.images[task.order[number]] / 255, task.labels[task.order[number]]
    hidden, log_probabilities = _forward(before, x)
    expected = {"hidden": hidden, "loss": before["loss"].copy()}
    expected["loss"][number] = -log_probabilities[range(BATCH), labels].mean()
    d_logits = (np.exp(log_probabilities) - np.eye(log_probabilities.shape[1])[labels]) / BATCH
    d_hidden = d_logits @ before["w2"].T * (after["hidden"] > 0)
    gradients = x.T @ d_hidden, d_hidden.sum(0), hidden.T @ d_logits, d_logits.sum(0)
    for name, gradient in zip(network.SHAPES, gradients, strict=True):
        mean, square = f"mean gradient of {name}", f"mean square gradient of {name}"
        expected[mean] = BETA1 * before[mean] + (1 - BETA1) * gradient
        expected[square] = BETA2 * before[square] + (1 - BETA2) * gradient**2
        denominator = np.sqrt(np.abs(after[square]) / (1 - BETA2 ** (number + 1))) + EPSILON
        step = RATE * after[mean] / (1 - BETA1 ** (number + 1)) / denominator
        expected[name] = before[name] * (1 - RATE * DECAY) - step
    return expected


def _require_every_step(task: network.TrainingTask, state: State) -> None:
    """Raise Wrong if the final state shows that batches or updates were left out."""
    losses = state["loss"][: task.steps]
    if missing := np.count_nonzero(~(losses > 0) | np.isinf(losses)):
        raise Wrong(f"batches were dropped: {missing:,} of {task.steps:,} steps left no loss")
    # Some batches are harder than others. So the losses that the final weights give on the last
    # batches must correlate with the losses recorded for those batches.
    samples = task.order[task.steps - _LAST_STEPS : task.steps].ravel()
    log_probabilities = _forward(state, task.images[samples] / 255)[1]
    sample_losses = -log_probabilities[range(len(samples)), task.labels[samples]]
    final_losses = sample_losses.reshape(-1, BATCH).mean(axis=1)
    recorded_losses = losses[-_LAST_STEPS:]
    if not np.std(recorded_losses) or not np.corrcoef(final_losses, recorded_losses)[0, 1] > 0.5:
        sign = "the last losses are not those of the last batches"
        raise Wrong(f"batches were dropped or repeated: {sign}")
    # A weight that never had a gradient, such as a corner pixel's, has only decayed. Its decay
    # counts the updates, to within the 0.3% by which FP32 rounds the decay rate.
    idle = state["mean square gradient of w1"] == 0
    if idle.any():
        remaining = np.median(state["w1"][idle] / network.split(task.first_weights)["w1"][idle])
        updates = math.log(max(remaining, 1e-300)) / math.log1p(-RATE * DECAY)
        if not abs(updates / task.steps - 1) < 0.01:
            shown = f"{updates:,.0f} of {task.steps:,}"
            raise Wrong(f"updates were skipped: the weights' decay shows {shown}")
