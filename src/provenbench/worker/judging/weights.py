"""Gives a candidate's model the weights of the problem's."""

from collections.abc import Callable
from typing import Any

import torch

from provenbench.worker.pytorch.modules import Tensors, is_constant


def vary_constants(model: Any, seed: int) -> None:
    """Scatter the parameters that start as a constant, or a kernel could leave them out."""
    generator = torch.Generator().manual_seed(seed)
    for weight in filter(is_constant, model.parameters()):
        noise = (torch.rand(weight.shape, generator=generator) - 0.5).to(weight)
        weight.detach().add_(noise * torch.where(weight == 0, 1, weight.detach()))


def paired_weights(
    original: Any, candidate: Any, *, copies: bool
) -> tuple[list[tuple[Any, Any]], list[str]]:
    """Pair the tensors to copy, and name the original's without a partner.

    The constants are always among them. A partner has the same name, or else is the first that
    fits.
    """
    sources, targets = _state(original), _state(candidate)
    constants = {name: tensor for name, tensor in sources.items() if is_constant(tensor)}
    drawn = {name: t for name, t in sources.items() if copies and name not in constants}
    pairs: list[tuple[Any, Any]] = []

    def pair(rest: Tensors, fits: Callable[[Any, Any], bool], *, by_name: bool) -> None:
        for name, source in list(rest.items()):
            names = (n for n in targets if (n == name or not by_name) and fits(source, targets[n]))
            if (partner := next(names, None)) is not None:
                pairs.append((rest.pop(name), targets.pop(partner)))

    for by_name in (True, False):
        pair(constants, _is_same_constant, by_name=by_name)
        for unpaired in (constants, drawn) if copies else ():
            pair(unpaired, lambda a, b: a.shape == b.shape, by_name=by_name)
    parameters = dict(original.named_parameters())
    return pairs, [name for name in constants | drawn if name in parameters]


def _state(model: Any) -> Tensors:
    return dict([*model.named_parameters(), *model.named_buffers()])


def _is_same_constant(constant: Any, tensor: Any) -> bool:
    return constant.numel() == tensor.numel() and bool((tensor == constant.flatten()[0]).all())
