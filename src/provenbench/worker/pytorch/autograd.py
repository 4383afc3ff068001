"""Finds what a result can be differentiated by, and prepares its backward pass."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from provenbench.model.workload import Wrong
from provenbench.worker.pytorch.modules import Tensors
from provenbench.worker.pytorch.precisions import is_castable


def differentiable_among(inputs: Mapping[str, Any]) -> list[str]:
    """Name the inputs that require a gradient or, if none does, all the floating tensors."""
    tensors = {name: value for name, value in inputs.items() if torch.is_tensor(value)}
    marked = [name for name, tensor in tensors.items() if tensor.requires_grad]
    return marked or [n for n, t in tensors.items() if is_castable(t.dtype) or t.is_complex()]


def leaves_of(outputs: Iterable[Any]) -> list[Any]:
    """List the inputs and weights that some outputs have gradients for."""
    outputs = list(outputs)
    leaves = [output for output in outputs if output.requires_grad and output.is_leaf]
    nodes, seen = [output.grad_fn for output in outputs], set()
    for node in nodes:  # the list grows
        if node is not None and node not in seen:
            seen.add(node)
            leaves += [node.variable] if hasattr(node, "variable") else []
            nodes += [before for before, _ in node.next_functions]
    return leaves


def backward_call(outputs: Tensors, upstream: Tensors, targets: Tensors) -> Callable[[], Any]:
    """Return the backward pass from the outputs that have an `upstream` gradient, for one call.

    It returns the targets' gradients, and so adds nothing to any tensor's `grad`.
    """
    for name in upstream:
        if not getattr(outputs.get(name), "requires_grad", False):
            raise Wrong(f"`{name}` requires no gradient, so it has no backward pass")
        if outputs[name].shape != upstream[name].shape:
            got, want = (tuple(tensors[name].shape) for tensors in (outputs, upstream))
            raise Wrong(f"`{name}` has the shape {got}, where the reference has {want}")
    ends = [outputs[name] for name in upstream]
    # Copies, since a backward kernel is free to work in its upstream gradient's memory.
    starts = [gradient.to(outputs[name].dtype, copy=True) for name, gradient in upstream.items()]
    leaves = list(targets.values())
    return functools.partial(torch.autograd.grad, ends, leaves, starts, allow_unused=True)
