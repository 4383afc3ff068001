"""A workload's backward pass by `jax.vjp`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from provenbench.model.precisions import TYPE_NAMES
from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.backends.jax import Device
from provenbench.worker.gate.answers import InputPrecisions
from provenbench.worker.gate.functions import call_of, named_result
from provenbench.worker.gate.layouts import dtype_of
from provenbench.worker.gradients.differentiation import Arrays, Differentiation, Preparer


def _is_inexact(value: object) -> bool:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jnp.inexact)


class InJax(Differentiation):
    """Differentiates by every floating input. The forward and the backward pass are each jitted."""

    def __init__(self, workload: Workload, backend: Backend, inputs: Arrays) -> None:
        assert isinstance(backend, Device)
        self._reference, self._place = workload.reference, backend.place
        arrays = {name: value for name, value in inputs.items() if isinstance(value, jax.Array)}
        wide = {name: backend.argument(backend.widened(array)) for name, array in arrays.items()}
        with backend.computing_at("fp64"):
            outputs = self._reference(**{**inputs, **wide})
        ends = {name: value for name, value in outputs.items() if _is_inexact(value)}
        self.outputs, self.targets = list(outputs), [n for n in arrays if _is_inexact(arrays[n])]
        self.shapes = {name: end.shape for name, end in ends.items()}
        self.require_gradients()
        real = TYPE_NAMES[
            InputPrecisions.among(dtype_of(a.dtype) for a in arrays.values()).coarsest
        ]
        self._types = {n: complex if jnp.iscomplexobj(end) else real for n, end in ends.items()}

    def upstream(self, seed: int) -> Arrays:
        with jax.default_device(self._place):
            return {
                name: jax.random.normal(jax.random.key(seed + index), shape, self._types[name])
                for index, (name, shape) in enumerate(self.shapes.items())
            }

    def reference(self, inputs: Arrays, upstream: Arrays) -> Arrays:
        outputs, pull_back = self._forward(lambda given: self._reference(**given), inputs)
        return self.named_gradients(pull_back(_typed_like(outputs, upstream)))

    def preparer(self, forward: Workload) -> Preparer:
        def outputs_of(inputs: Arrays) -> Arrays:
            return named_result(forward, call_of(forward, inputs)(), self.outputs)

        @functools.partial(jax.jit, static_argnums=(1, 2))
        def forward_pass(arrays: Arrays, plain: Any, order: tuple[str, ...]) -> Any:
            inputs = {**arrays, **dict(plain)}  # JAX sorts a dict by its keys
            return self._forward(outputs_of, {name: inputs[name] for name in order})

        backward_pass = jax.jit(lambda pull_back, upstream: pull_back(upstream))

        def prepared(inputs: Arrays, upstream: Arrays) -> Callable[[], object]:
            arrays = {name: v for name, v in inputs.items() if isinstance(v, jax.Array)}
            plain = tuple((name, v) for name, v in inputs.items() if name not in arrays)
            outputs, pull_back = forward_pass(arrays, plain, tuple(inputs))
            arguments = jax.block_until_ready((pull_back, _typed_like(outputs, upstream), outputs))
            return functools.partial(backward_pass, *arguments[:2])

        return prepared

    def _forward(self, outputs_of: Callable[[Arrays], Arrays], inputs: Arrays) -> Any:
        """Return the outputs that have gradients, and the function that pulls gradients back."""

        def differentiable(*targets: Any) -> Arrays:
            outputs = outputs_of({**inputs, **dict(zip(self.targets, targets, strict=True))})
            return {name: outputs[name] for name in self.shapes}

        return jax.vjp(differentiable, *(inputs[name] for name in self.targets))


def _typed_like(outputs: Arrays, upstream: Arrays) -> Arrays:
    return {name: gradient.astype(outputs[name].dtype) for name, gradient in upstream.items()}
