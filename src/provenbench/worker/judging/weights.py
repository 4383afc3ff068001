"""Gives a candidate the weights of the problem's model."""

from collections.abc import Callable
from typing import Any

import torch


def vary_constants(model: Any, seed: int) -> None:
    """Scatter the parameters that start as a constant, or a kernel could leave them out."""
    generator = torch.Generator().manual_seed(seed)
    for weight in filter(_is_constant, model.parameters()):
        noise = (torch.rand(weight.shape, generator=generator) - 0.5).to(weight)
        weight += noise * torch.where(weight == 0, 1, weight)


def paired(ours: Any, theirs: Any, *, copies: bool) -> tuple[list[tuple[Any, Any]], list[str]]:
    """Pair the tensors that are to be copied, and name ours that have no partner.

    The constants are always among them. A partner has the same name, or else is the first that
    fits.
    """
    sources, targets = _state(ours), _state(theirs)
    constants = {name: tensor for name, tensor in sources.items() if _is_constant(tensor)}
    others = {name: t for name, t in sources.items() if copies and name not in constants}
    pairs: list[tuple[Any, Any]] = []

    def pair(left: dict[str, Any], fits: Callable[[Any, Any], bool], *, by_name: bool) -> None:
        for name, source in list(left.items()):
            names = (n for n in targets if (n == name or not by_name) and fits(source, targets[n]))
            if (found := next(names, None)) is not None:
                pairs.append((left.pop(name), targets.pop(found)))

    for by_name in (True, False):
        pair(constants, _is_same_constant, by_name=by_name)
        for left in (constants, others) if copies else ():
            pair(left, lambda one, other: one.shape == other.shape, by_name=by_name)
    parameters = dict(ours.named_parameters())
    return pairs, [name for name in constants | others if name in parameters]


def _state(model: Any) -> dict[str, Any]:
    return dict([*model.named_parameters(), *model.named_buffers()])


def _is_constant(tensor: Any) -> bool:
    if not tensor.requires_grad or not tensor.is_floating_point() or not tensor.numel():
        return False
    low, high = tensor.aminmax()
    return bool(low == high) and (tensor.numel() > 1 or float(low) in (0, 1))


def _is_same_constant(one: Any, other: Any) -> bool:
    return one.numel() == other.numel() and bool((other == one.flatten()[0]).all())
