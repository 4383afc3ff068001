"""A loaded problem: its inputs, its model with the weights of a seed, and the model's outputs."""

import contextlib
import functools
import inspect
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import _pytree as pytree

from provenbench.model.judging import Task
from provenbench.model.workload import Skip, Wrong
from provenbench.worker.judging import precisions
from provenbench.worker.judging.precisions import TORCH_TYPES
from provenbench.worker.judging.sources import SourceFile

_Tensors = dict[str, torch.Tensor]
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Arguments(NamedTuple):
    """A call's arguments, as the values within any lists and dicts."""

    values: dict[str, torch.Tensor | object]
    nesting: Any

    @property
    def tensors(self) -> _Tensors:
        return {name: value for name, value in self.values.items() if torch.is_tensor(value)}

    def nested(self) -> list[Any]:
        return list(pytree.tree_unflatten(list(self.values.values()), self.nesting))

    def changed(self, change: Callable[[Any], Any]) -> "Arguments":
        """Return the arguments with a function applied to each tensor."""
        changed = {name: change(tensor) for name, tensor in self.tensors.items()}
        return Arguments(self.values | changed, self.nesting)


class LoadedProblem:
    def __init__(self, task: Task, place: Any, *, allows_tf32: bool = False) -> None:
        """`place` is the `torch.device` on which everything is made."""
        self.task, self.place = task, place
        self.source = SourceFile(Path(task["problem"]))
        self.values = self.source.values(task["settings"])
        precisions.allow_tf32(allows_tf32)
        self._keeping_tf32 = functools.partial(precisions.keeping_tf32, allows_tf32)
        with self._keeping_tf32():
            self.module = self.source.run(self.values, {})
        self.training = True
        """Whether its models are in training mode, as KernelBench leaves them."""

    def candidate_class(self, path: Path) -> Any:
        """Load a candidate. It sees the problem's names, as in KernelBench."""
        if path.resolve() == self.source.path.resolve():
            return self.module.Model
        if not path.is_file():
            raise Skip(f"there is no candidate {path.name}")
        source = SourceFile(path)
        values = {n: v for n, v in self.values.items() if source.repeats(self.source, n)}
        known = {name: value for name, value in vars(self.module).items() if name != "ModelNew"}
        if not (model_class := getattr(source.run(values, known), "ModelNew", None)):
            raise TypeError(f"{path.name} has no class `ModelNew`")
        return model_class

    def arguments(self, seed: int) -> Arguments:
        with self._seeded(seed), self._keeping_tf32():
            given = list(self.module.get_inputs())
        leaves, nesting = pytree.tree_flatten(given)
        names = list(inspect.signature(self.module.Model.forward).parameters)[1:]
        if len(leaves) != len(given) or len(leaves) > len(names):
            names = [f"inputs[{index}]" for index in range(len(leaves))]
        arguments = Arguments(dict(zip(names, leaves, strict=False)), nesting)
        return arguments.changed(lambda tensor: self._typed(tensor.detach().to(self.place)))

    def model(self, seed: int) -> Any:
        model = self.constructed(self.module.Model, seed)
        _vary_constants(model, seed)
        return self._finished(model)

    def counterpart(self, kind: Any, seed: int, *, copies: bool) -> tuple[Any, list[str]]:
        """Return a candidate's model, and the problem's weights for which it has no place.

        It draws its weights from the same seed. With `copies`, it is given the problem's too.
        """
        original, candidate = (self.constructed(cls, seed) for cls in (self.module.Model, kind))
        pairs, missing = _paired_weights(original, candidate, copies=copies)
        _vary_constants(original, seed)
        for source, target in pairs:
            target.copy_(source.reshape(target.shape))
        return self._finished(candidate), missing

    def choose_mode(self, arguments: Arguments) -> None:
        """Turn to evaluation mode if a call draws random numbers, as dropout does."""
        generators = torch.cuda if self.place.type == "cuda" else torch
        model = self.model(0)
        before = generators.get_rng_state()
        model(*arguments.nested())
        self.training = torch.equal(before, generators.get_rng_state())

    def constructed(self, kind: Any, seed: int) -> Any:
        with self._seeded(seed), self._keeping_tf32():
            given = self.module.get_init_inputs()
        is_problems = kind is self.module.Model  # a candidate may choose TF32, and is judged by it
        guard = self._keeping_tf32() if is_problems else contextlib.nullcontext()
        with self._seeded(seed + 1), guard:
            return kind(*given).to(self.place)

    def _finished(self, model: Any) -> Any:
        precisions.cast_model(model, self._typed)
        return model if self.training else model.eval()

    def _typed(self, tensor: Any) -> Any:
        return (
            precisions.cast(tensor, TORCH_TYPES[dtype]) if (dtype := self.task["dtype"]) else tensor
        )

    @contextlib.contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        for seed_library in (torch.manual_seed, random.seed, np.random.seed):
            seed_library(seed % 2**32)
        with self.place:
            yield


def named_outputs(result: object) -> _Tensors:
    """Return the tensors within any tuples, lists and dicts, as `output` or `output[0]` and on.

    This runs none of the model's code.
    """
    tensors = list(_leaves(result))
    if len(tensors) == 1:
        return {"output": tensors[0]}
    return {f"output[{index}]": tensor for index, tensor in enumerate(tensors)}


def _leaves(value: Any) -> Iterator[Any]:
    # Use the base types' methods, since a subclass could put off its work until it is read.
    kind = type(value)
    if kind in _PLAIN:
        yield value
    elif issubclass(kind, tuple | list):
        for item in (tuple if issubclass(kind, tuple) else list).__iter__(value):
            yield from _leaves(item)
    elif issubclass(kind, dict):
        for _, item in sorted(dict.items(value), key=lambda pair: str(pair[0])):
            yield from _leaves(item)
    elif value is not None:
        raise Wrong(
            f"it returns a `{kind.__qualname__}`, and only a plain tensor is known to be finished "
            "when the clock stops"
        )


def _vary_constants(model: Any, seed: int) -> None:
    """Scatter the parameters that start as a constant, or a kernel could leave them out."""
    generator = torch.Generator().manual_seed(seed)
    for weight in filter(_is_constant, model.parameters()):
        noise = (torch.rand(weight.shape, generator=generator) - 0.5).to(weight)
        weight += noise * torch.where(weight == 0, 1, weight)


def _paired_weights(
    original: Any, candidate: Any, *, copies: bool
) -> tuple[list[tuple[Any, Any]], list[str]]:
    """Pair the tensors to copy, and name the original's without a partner.

    The constants are always among them. A partner has the same name, or else is the first that
    fits.
    """
    sources, targets = _state(original), _state(candidate)
    constants = {name: tensor for name, tensor in sources.items() if _is_constant(tensor)}
    drawn = {name: t for name, t in sources.items() if copies and name not in constants}
    pairs: list[tuple[Any, Any]] = []

    def pair(rest: _Tensors, fits: Callable[[Any, Any], bool], *, by_name: bool) -> None:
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


def _state(model: Any) -> _Tensors:
    return dict([*model.named_parameters(), *model.named_buffers()])


def _is_constant(tensor: Any) -> bool:
    if not tensor.requires_grad or not tensor.is_floating_point() or not tensor.numel():
        return False
    low, high = tensor.aminmax()
    return bool(low == high) and (tensor.numel() > 1 or float(low) in (0, 1))


def _is_same_constant(constant: Any, tensor: Any) -> bool:
    return constant.numel() == tensor.numel() and bool((tensor == constant.flatten()[0]).all())
