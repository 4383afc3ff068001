"""The `mlp` workload."""

import importlib
from collections.abc import Mapping
from typing import Any

from provenbench.model.workload import Stateful, Wrong
from provenbench.workloads.arrays import Array
from provenbench.workloads.mlp import reference
from provenbench.workloads.mlp.axes import BACKENDS
from provenbench.workloads.mlp.network import BATCH, SHAPES, make_task, read_set, split

MIN_ACCURACY, MIN_EPOCHS = 0.85, 5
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
        self.task, self._test = make_task(folder, self.epochs), read_set(folder, "t10k")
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
            for name, array in split(part).items()
        }

    def reference_step(
        self, number: int, before: Mapping[str, Array], after: Mapping[str, Array]
    ) -> Mapping[str, Array]:
        return reference.one_step(self.task, number, before, after)

    def step_tolerance(self, name: str) -> float:
        """Return an array's tolerance. Weights get FP32's, since the update is always in FP32."""
        return _TOLERANCES["fp32" if name in SHAPES else self.precision][name != "hidden"]

    def converged(self, state: Mapping[str, Array]) -> Mapping[str, float]:
        reference.require_every_step(self.task, state)
        accuracy = reference.accuracy(state, *self._test)
        if self.epochs >= MIN_EPOCHS and not accuracy >= MIN_ACCURACY:
            raise Wrong(f"its test accuracy is {accuracy:.1%}, under {MIN_ACCURACY:.0%}")
        return {"accuracy": accuracy}

    def work_per_step(self) -> int:
        return BATCH

    def details(self) -> Mapping[str, object]:
        gates = "steps and accuracy" if self.epochs >= MIN_EPOCHS else "steps only"
        return {"gates": gates, **self.trainer.details}
