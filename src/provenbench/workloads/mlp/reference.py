"""The checks of `mlp`, in float64: a single training step, and the state after a whole run."""

import math
from collections.abc import Mapping

import numpy as np

from provenbench.model.workload import Wrong
from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp import network
from provenbench.workloads.mlp.network import BATCH, BETA1, BETA2, DECAY, EPSILON, RATE

State = Mapping[str, Array]
_LAST_STEPS = 200


def _forward(weights: State, x: Array) -> tuple[Array, Array]:
    """Return the hidden layer, and the logarithms of the classes' probabilities."""
    hidden = np.maximum(x @ weights["w1"] + weights["b1"], 0)
    logits = hidden @ weights["w2"] + weights["b2"]
    return hidden, logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def one_step(
    task: network.TrainingTask, number: int, before: State, after: State
) -> dict[str, Array]:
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


def accuracy(weights: State, images: Array, labels: Array) -> float:
    return float((_forward(weights, images / 255)[1].argmax(axis=1) == labels).mean())


def require_every_step(task: network.TrainingTask, state: State) -> None:
    """Raise Wrong if the final state shows that batches or updates were left out."""
    losses = state["loss"][: task.steps]
    if missing := np.count_nonzero(~(losses > 0) | np.isinf(losses)):
        raise Wrong(f"batches were dropped: {missing:,} of {task.steps:,} steps left no loss")
    # Some batches are harder than others. So the losses that the final weights give on the last
    # batches must correlate with the losses recorded for those batches.
    samples = task.order[task.steps - _LAST_STEPS : task.steps].ravel()
    log_probabilities = _forward(state, task.images[samples] / 255)[1]
    final_losses = (
        -log_probabilities[range(len(samples)), task.labels[samples]]
        .reshape(-1, BATCH)
        .mean(axis=1)
    )
    recorded_losses = losses[-_LAST_STEPS:]
    if not np.std(recorded_losses) or not np.corrcoef(final_losses, recorded_losses)[0, 1] > 0.5:
        raise Wrong(
            "batches were dropped or repeated: the last losses are not those of the last batches"
        )
    # A weight that never had a gradient, such as a corner pixel's, has only decayed. Its decay
    # counts the updates, to within the 0.3% by which FP32 rounds the decay rate.
    idle = state["mean square gradient of w1"] == 0
    if idle.any():
        remaining = np.median(state["w1"][idle] / network.split(task.first_weights)["w1"][idle])
        updates = math.log(max(remaining, 1e-300)) / math.log1p(-RATE * DECAY)
        if not abs(updates / task.steps - 1) < 0.01:
            raise Wrong(
                f"updates were skipped: the weights' decay shows {updates:,.0f} of {task.steps:,}"
            )
