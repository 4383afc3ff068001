"""A workload's backward pass by PyTorch's autograd."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from provenbench.model.workload import Workload, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.backends.torch import Device
from provenbench.worker.gate.answers import InputPrecisions
from provenbench.worker.gate.functions import Function, call_of, named_result
from provenbench.worker.gate.layouts import dtype_of
from provenbench.worker.gradients.differentiation import Arrays, Differentiation, Preparer
from provenbench.worker.pytorch import autograd, modules, precisions
from provenbench.worker.pytorch.modules import Tensors


class InTorch(Differentiation):
    """The weights are a module's parameters, or any that the reference closes over."""

    def __init__(self, workload: Workload, backend: Backend, inputs: Arrays) -> None:
        assert isinstance(backend, Device)
        self._reference, self._place = workload.reference, backend.place
        marked = autograd.differentiable_among(inputs)
        tensors = {name: value for name, value in inputs.items() if torch.is_tensor(value)}
        wide = {
            name: backend.widened(tensor).to(self._place).requires_grad_(name in marked)
            for name, tensor in tensors.items()
        }
        with backend.computing_at("fp64"), torch.enable_grad():
            outputs = self._reference(**{**inputs, **wide})
        ends = {n: v for n, v in outputs.items() if torch.is_tensor(v) and v.requires_grad}
        leaves = {id(leaf): leaf for leaf in autograd.leaves_of(ends.values())}
        self._inputs = [name for name in marked if leaves.pop(id(wide[name]), None) is not None]
        self._weights = modules.named_weights(leaves.values())
        self.outputs, self.targets = list(outputs), [*self._inputs, *self._weights]
        self.shapes = {name: tuple(end.shape) for name, end in ends.items()}
        self.require_gradients()
        given = [dtype_of(t.dtype) for t in (*tensors.values(), *self._weights.values())]
        dtype = precisions.TORCH_TYPES[InputPrecisions.among(given).coarsest]
        self._types = {n: dtype.to_complex() if t.is_complex() else dtype for n, t in ends.items()}

    def upstream(self, seed: int) -> Arrays:
        generator = torch.Generator(self._place).manual_seed(seed)
        return {
            name: torch.randn(
                shape, dtype=self._types[name], device=self._place, generator=generator
            )
            for name, shape in self.shapes.items()
        }

    def reference(self, inputs: Arrays, upstream: Arrays) -> Arrays:
        with torch.enable_grad():
            outputs = self._reference(**inputs)
        with torch._C.DisableTorchFunction():  # a mode might hand autograd copies of the leaves
            leaves = autograd.leaves_of(outputs[name] for name in upstream)
            in_use = {id(modules.original_of(leaf)): leaf for leaf in leaves}
            targets = {name: inputs[name] for name in self._inputs}
            targets |= {name: in_use[id(weight)] for name, weight in self._weights.items()}
            gradients = autograd.backward_call(dict(outputs), dict(upstream), targets)()
        return self.named_gradients(gradients)

    def preparer(self, forward: Workload) -> Preparer:
        return functools.partial(self._prepared, forward, {})

    def _prepared(
        self, forward: Workload, weights: Tensors, inputs: Arrays, upstream: Arrays
    ) -> Callable[[], object]:
        """`weights` gets the function's partners of the reference's weights, in the first call."""
        with torch.enable_grad():
            outputs = named_result(forward, call_of(forward, inputs)(), self.outputs)
        targets = {name: inputs[name] for name in self._inputs}
        if self._weights and not weights:
            weights |= self._partners(forward, outputs, inputs)
        return autograd.backward_call(outputs, dict(upstream), targets | weights)

    def _partners(self, forward: Workload, outputs: Arrays, inputs: Arrays) -> Tensors:
        module: Any = forward.function if isinstance(forward, Function) else None
        own = dict(module.named_parameters()) if isinstance(module, torch.nn.Module) else {}
        own = {name: weight for name, weight in own.items() if weight.requires_grad}
        leaves = autograd.leaves_of(filter(torch.is_tensor, outputs.values()))
        known = set(map(id, (*inputs.values(), *own.values())))
        available = own | modules.unnamed(leaf for leaf in leaves if id(leaf) not in known)
        found = modules.partners(self._weights, available)
        for name in (name for name in self._weights if name not in found):
            raise Wrong(f"it gives no gradient for the reference's weight `{name}`")
        return {name: available[found[name]] for name in self._weights}
