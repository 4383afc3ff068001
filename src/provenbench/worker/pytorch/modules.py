"""A module's weights and buffers: copies for a reference, and partners in another module."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from provenbench.model.workload import Wrong
from provenbench.worker.pytorch import precisions

Tensors = dict[str, torch.Tensor]
_ORIGINAL, _NAME = "provenbench_original", "provenbench_name"


def original_of(weight: Any) -> Any:
    """Return the weight that `ModuleReference` made a copy of, or else the tensor itself."""
    return getattr(weight, _ORIGINAL, weight)


def named_weights(leaves: Iterable[Any]) -> Tensors:
    """Name the originals of a reference's weights: as its module does, or else by their shapes."""
    return {
        getattr(leaf, _NAME, f"weight {number}, of shape {list(leaf.shape)}"): original_of(leaf)
        for number, leaf in enumerate(leaves, 1)
    }


def checked_buffers(module: Any) -> Tensors:
    """Return a module's buffers, without the counts of batches that no result depends on."""
    unused = {
        id(getattr(part, "num_batches_tracked", None))
        for part in module.modules()
        if getattr(part, "momentum", None) is not None
    }
    return {name: buffer for name, buffer in module.named_buffers() if id(buffer) not in unused}


def is_constant(tensor: Any) -> bool:
    """Tell whether a weight has one value throughout, as a new normalisation's do."""
    if not tensor.requires_grad or not tensor.is_floating_point() or not tensor.numel():
        return False
    low, high = tensor.detach().aminmax()
    return bool(low == high) and (tensor.numel() > 1 or float(low) in (0, 1))


def differing(before: Tensors, after: Tensors) -> list[str]:
    """Name the tensors whose values have changed. NaN equals NaN."""

    def is_same(old: Any, new: Any) -> bool:
        return old.shape == new.shape and bool(((old == new) | (old != old) & (new != new)).all())

    return [name for name, old in before.items() if not is_same(old, after[name].to(old.device))]


def partners(wanted: Tensors, available: Tensors) -> dict[str, str]:
    """Name each wanted tensor's partner, where there is one of its size.

    That is the same tensor, or else one of the same name, of equal values, or of the same shape.
    """
    rules: list[Callable[[str, str], bool]] = [
        lambda a, b: wanted[a] is available[b],
        lambda a, b: a == b and wanted[a].shape == available[b].shape,
        lambda a, b: wanted[a].shape == available[b].shape and _equal(wanted[a], available[b]),
        lambda a, b: wanted[a].shape == available[b].shape and not b.startswith("<"),
    ]
    found: dict[str, str] = {}
    for fits in rules:
        for name in [name for name in wanted if name not in found]:
            free = (other for other in available if other not in found.values())
            if (partner := next((other for other in free if fits(name, other)), None)) is not None:
                found[name] = partner
    return found


def unnamed(tensors: Iterable[Any]) -> Tensors:
    """Give names to tensors that belong to no module. Their shape alone makes them no partner."""
    return {f"<{index}>": tensor for index, tensor in enumerate(tensors)}


def _equal(left: Any, right: Any) -> bool:
    return bool(torch.equal(left.detach().to(right), right.detach()))


class Buffers:
    """Resets a module's buffers before each call, and reads those that a call must change."""

    def __init__(self, module: Any, reference: Tensors, changing: Sequence[str]) -> None:
        """`reference` has the reference's buffers, of which its call changes `changing`."""
        self._module, self._changing = module, changing
        self._first = {name: buffer.clone() for name, buffer in module.named_buffers()}
        self._partners = partners(reference, dict(module.named_buffers()))
        self._unchecked = [name for name in reference if name in self._first]

    def reset(self) -> None:
        with torch.no_grad():
            for name, buffer in self._module.named_buffers() if self._first else ():
                if name in self._first and buffer.shape == self._first[name].shape:
                    torch._C.TensorBase.copy_(buffer, self._first[name])

    def after_call(self) -> Tensors:
        """Return copies of the buffers that are outputs, under the reference's names."""
        if not (self._changing or self._unchecked):
            return {}
        now = dict(self._module.named_buffers())
        constant = {n: self._first[n] for n in self._unchecked if n not in self._changing}
        self._unchecked = []  # once is enough, since each call starts from the same buffers
        for name in differing(constant, now):
            raise Wrong(f"it changes the buffer `{name}`, which the reference leaves as it is")
        for name in (name for name in self._changing if name not in self._partners):
            raise Wrong(f"the reference updates its buffer `{name}`, and this has no such buffer")
        return {name: now[self._partners[name]].detach().clone() for name in self._changing}


class ModuleReference:
    """Calls a copy of a module, whose weights and buffers are at the gate's precision.

    So the module itself is left as it is, and may also be one of the functions that are timed.
    """

    def __init__(self, module: Any) -> None:
        self.module = getattr(module, "_orig_mod", module)  # the one within `torch.compile`
        self._first = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
        self._names = {id(weight): name for name, weight in self.module.named_parameters()}
        self.constant_weights = [n for n, w in self.module.named_parameters() if is_constant(w)]
        self._unwatched = list(checked_buffers(self.module))
        self._changing: list[str] = []
        """The buffers that a call changes. The first call adds them."""

    def __call__(self, given: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, Tensors]:
        """Return the module's result, and the buffers that it changes."""
        precision, buffers = precisions.current_precision(), self.module.named_buffers()
        first = {id(now): self._first.get(name, now) for name, now in buffers}
        copies = {key: precisions.copied_at(precision, buffer) for key, buffer in first.items()}
        copy = self._copied(self.module, copies)
        before = {name: copy.get_buffer(name).clone() for name in self._unwatched}
        with warnings.catch_warnings(action="ignore"):  # those of speed do not concern a copy
            result = copy(*given, **named)
        self._changing += differing(before, dict(copy.named_buffers()))
        self._unwatched = []
        return result, {name: copy.get_buffer(name) for name in self._changing}

    def _copied(self, value: Any, copies: dict[int, Any]) -> Any:
        """Copy a module or a tensor, once. Other values, such as hooks, are shared."""
        if id(value) in copies or not isinstance(value, torch.nn.Module | torch.Tensor):
            return copies.get(id(value), value)
        if torch.is_tensor(value):
            copy = copies[id(value)] = precisions.copied_at(precisions.current_precision(), value)
            if id(value) in self._names:
                vars(copy).update({_ORIGINAL: value, _NAME: self._names[id(value)]})
            return copy.requires_grad_(value.requires_grad) if id(value) in self._names else copy
        copy = copies[id(value)] = object.__new__(type(value))
        for name, attribute in vars(value).items():
            if name in ("_parameters", "_buffers", "_modules"):
                attribute = {key: self._copied(part, copies) for key, part in attribute.items()}
            vars(copy)[name] = self._copied(attribute, copies)
        vars(copy).pop("_compiled_call_impl", None)
        return copy

    def buffers_of(self, function: object) -> Buffers:
        """Return a function's buffers. One that is no module is taken to update the reference's."""
        module = function if isinstance(function, torch.nn.Module) else self.module
        return Buffers(module, checked_buffers(self.module), self._changing)
