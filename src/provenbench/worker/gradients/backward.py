"""The backward pass of a workload, as a workload.

Its inputs are the forward pass's, and a random upstream gradient for each output. Each call gets a
new forward pass, outside the clock.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate.functions import Function
from provenbench.worker.gradients.differentiation import Differentiation, upstream_name


def differentiation_of(workload: Workload, backend: Backend) -> Differentiation:
    """Run a workload's reference once, to find its outputs and what they have gradients for."""
    inputs = workload.inputs(np.random.default_rng())
    require_differentiable(inputs, backend)
    if backend.kind == "torch":
        from provenbench.worker.gradients.in_torch import InTorch

        return InTorch(workload, backend, inputs)
    from provenbench.worker.gradients.in_jax import InJax

    return InJax(workload, backend, inputs)


def require_differentiable(inputs: Mapping[str, Any], backend: Backend) -> None:
    if backend.kind not in ("torch", "jax") or not any(map(backend.takes, inputs.values())):
        raise TypeError("a backward pass needs inputs that are PyTorch's tensors or JAX's arrays")


def requiring_gradients(inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return inputs on which PyTorch records the forward pass, as it does in training."""
    if "torch" not in sys.modules:
        return inputs
    from provenbench.worker.pytorch.autograd import differentiable_among

    marked = {name: inputs[name].detach().requires_grad_() for name in differentiable_among(inputs)}
    return {**inputs, **marked}


class Backward(Function):
    is_backward = True

    def __init__(self, forward: Workload, differentiation: Differentiation) -> None:
        self._forward, self._differentiation = forward, differentiation
        self._prepare = differentiation.preparer(forward)

        @functools.wraps(forward.reference)  # a record has a digest of the reference's source
        def reference(**inputs: Any) -> Mapping[str, Any]:
            return differentiation.reference(*self._split(inputs))

        self.reference = reference

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return self._with_upstream(self._forward.inputs(rng), rng)

    def trials(self, rng: Generator) -> list[Mapping[str, Any]] | None:
        trials = self._forward.trials(rng)
        return trials and [self._with_upstream(inputs, rng) for inputs in trials]

    def edge_trials(self, rng: Generator) -> Iterable[tuple[str, Mapping[str, Any]]]:
        edges = self._forward.edge_trials(rng)
        return ((holding, self._with_upstream(inputs, rng)) for holding, inputs in edges)

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], object]:
        return self._prepare(*self._split(arguments))

    def completed(self, result: object) -> object:
        return self._differentiation.named_gradients(result)

    def reset(self) -> None:
        self._forward.reset()

    def weight_types(self) -> list[np.dtype[Any]]:
        return self._forward.weight_types() if isinstance(self._forward, Function) else []

    def terms(self) -> int:
        return self._forward.terms()

    def tolerance(self) -> float | Mapping[str, float] | None:
        return self._differentiation.tolerance_among(self._forward.tolerance())

    def allowed_precision(self) -> str | None:
        return self._forward.allowed_precision()

    def varies_inputs(self) -> bool:
        return self._forward.varies_inputs()

    def flops(self) -> float | None:
        return self._forward.backward_flops()

    def bytes(self) -> float | None:
        return self._forward.backward_bytes()

    def details(self) -> Mapping[str, object]:
        return self._forward.details()

    def _with_upstream(self, inputs: Mapping[str, Any], rng: Generator) -> Mapping[str, Any]:
        upstream = self._differentiation.upstream(int(rng.integers(2**31)))
        return {**requiring_gradients(inputs), **{upstream_name(n): v for n, v in upstream.items()}}

    def _split(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the forward pass's inputs, and the upstream gradients by their outputs' names."""
        inputs = dict(arguments)
        return inputs, {n: inputs.pop(upstream_name(n)) for n in self._differentiation.shapes}
