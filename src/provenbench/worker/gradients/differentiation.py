"""What a library must provide for a backward pass, and the names of the arrays in that pass."""

from collections.abc import Callable, Mapping
from typing import Any

from provenbench.model.workload import Workload, Wrong

Arrays = Mapping[str, Any]
Preparer = Callable[[Arrays, Arrays], Callable[[], object]]
"""Takes the inputs and the upstream gradients, runs the forward pass, and returns the backward."""
GRADIENT = "gradient of "


def upstream_name(output: str) -> str:
    return f"upstream gradient of {output}"


def named_gradients(targets: list[str], gradients: Any) -> dict[str, Any]:
    """Name a backward pass's result, or raise Wrong if a gradient is missing."""
    for name in (name for name, g in zip(targets, gradients, strict=True) if g is None):
        raise Wrong(
            f"it gives no gradient for `{name}`, and the reference does. To check fewer gradients, "
            "set `requires_grad` only on the inputs and weights that need one"
        )
    return {GRADIENT + name: gradient for name, gradient in zip(targets, gradients, strict=True)}


class Differentiation:
    """The gradients of one reference. The functions that are compared share this."""

    outputs: list[str]
    """The names of the reference's outputs."""
    shapes: dict[str, tuple[int, ...]]
    """The outputs that have gradients."""
    targets: list[str]
    """The inputs and weights that those outputs depend on."""

    def upstream(self, seed: int) -> Arrays:
        """Draw a gradient for each output in `shapes`."""
        raise NotImplementedError

    def reference(self, inputs: Arrays, upstream: Arrays) -> Arrays:
        """Differentiate the reference, in the inputs' types."""
        raise NotImplementedError

    def preparer(self, forward: Workload) -> Preparer:
        raise NotImplementedError

    def named_gradients(self, result: object) -> Arrays:
        return named_gradients(self.targets, result)

    def require_gradients(self) -> None:
        if not (self.shapes and self.targets):
            raise TypeError("the reference has no output with a gradient, so no backward pass")

    def tolerance_among(
        self, stated: float | Mapping[str, float] | None
    ) -> float | Mapping[str, float] | None:
        """Keep the tolerances of gradients, if they are given by name."""
        if not isinstance(stated, Mapping):
            return stated
        return {name: bound for name, bound in stated.items() if name not in self.outputs}
