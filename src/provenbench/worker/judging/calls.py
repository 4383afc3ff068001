"""One call of a model, as the judge checks and times it: the forward or the backward pass."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from provenbench.model.axes import BACKWARD
from provenbench.model.workload import Wrong
from provenbench.worker.gradients.differentiation import named_gradients, upstream_name
from provenbench.worker.judging.definitions import Filling
from provenbench.worker.judging.formats import Arguments, plain_tensors_in
from provenbench.worker.pytorch import autograd, modules
from provenbench.worker.pytorch.modules import Tensors


class CallPlan(NamedTuple):
    """What a first call of the problem's model has shown. Every process follows this."""

    timed_pass: str | None = None
    training: bool = True
    """Whether models are in training mode, as KernelBench leaves them."""
    buffers: tuple[str, ...] = ()
    """The buffers that a call changes, which are outputs of the forward pass."""
    inputs: tuple[str, ...] = ()
    """The inputs that have gradients."""
    weights: tuple[str, ...] = ()
    upstream: tuple[tuple[str, tuple[int, ...], Any], ...] = ()
    """The name, shape and type of each output that has gradients."""

    @property
    def is_backward(self) -> bool:
        return self.timed_pass == BACKWARD


class ModelCall:
    """Use `run_forward` if the pass is backward, then `prepared`, its call, and `outputs`."""

    def __init__(
        self,
        model: Any,
        plan: CallPlan,
        name_outputs: Callable[[object], Tensors],
        original: Any = None,
    ) -> None:
        """`original` is the problem's model with the same weights, if `model` is a candidate."""
        self.model, self._plan, self._name_outputs = model, plan, name_outputs
        self.forward: Callable[..., object] = model
        original = model if original is None else original
        self._buffers = modules.Buffers(model, modules.checked_buffers(original), plan.buffers)
        wanted = {n: w for n, w in original.named_parameters() if n in plan.weights}
        available = {n: w for n, w in model.named_parameters() if w.requires_grad}
        partners = modules.partners(wanted, available)
        self._weights = {name: available[partner] for name, partner in partners.items()}
        self._recorded: tuple[Tensors, Tensors] | None = None

    def run_forward(self, arguments: Arguments) -> None:
        """Run the forward pass of the next backward pass."""
        for name in (name for name in self._plan.weights if name not in self._weights):
            raise Wrong(f"it has no weight that gives the gradient of `{name}`")
        marked = self._marked(arguments)
        self._buffers.reset()
        with torch.enable_grad():
            outputs = self._name_outputs(self.forward(*marked.nested()))
        targets = {name: marked.tensors[name] for name in self._plan.inputs}
        self._recorded = outputs, targets | {n: self._weights[n] for n in self._plan.weights}

    def prepared(self, arguments: Arguments) -> Callable[[], object]:
        """Do all that is not timed, and return the call. Autograd's mode is the caller's."""
        if not self._plan.is_backward:
            self._buffers.reset()
            if isinstance(self.model, Filling):
                self.model.clear()
            return functools.partial(self.forward, *self._marked(arguments).nested())
        if not self._recorded:
            self.run_forward(arguments)
        assert self._recorded
        (outputs, targets), self._recorded = self._recorded, None
        upstream = {
            name: arguments.tensors[upstream_name(name)] for name, *_ in self._plan.upstream
        }
        return autograd.backward_call(outputs, upstream, targets)

    def outputs(self, result: object) -> Tensors:
        """Return a call's outputs by name: its gradients, or what it returned and its buffers."""
        if self._plan.is_backward:
            outputs = named_gradients([*self._plan.inputs, *self._plan.weights], result)
        else:
            outputs = self._name_outputs(result) | self._buffers.after_call()
        return {name: next(plain_tensors_in(tensor)).detach() for name, tensor in outputs.items()}

    def _marked(self, arguments: Arguments) -> Arguments:
        if not self._plan.inputs:
            return arguments
        tensors = arguments.tensors
        marked = {name: tensors[name].detach().requires_grad_() for name in self._plan.inputs}
        return arguments._replace(values=arguments.values | marked)
