"""A loaded problem: its inputs, and its model with the weights of a seed."""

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
from provenbench.model.workload import Skip
from provenbench.worker.judging import tf32, weights
from provenbench.worker.judging.precisions import TORCH_TYPES, cast, cast_model
from provenbench.worker.judging.sources import SourceFile


class Arguments(NamedTuple):
    """A call's arguments, as the values within any lists and dicts."""

    values: dict[str, Any]
    nesting: Any

    def nested(self) -> list[Any]:
        return list(pytree.tree_unflatten(list(self.values.values()), self.nesting))

    def changed(self, change: Callable[[Any], Any]) -> "Arguments":
        """Return them with a function applied to each tensor."""
        values = {n: change(v) if torch.is_tensor(v) else v for n, v in self.values.items()}
        return Arguments(values, self.nesting)


class LoadedProblem:
    def __init__(self, task: Task, place: Any, *, allows_tf32: bool = False) -> None:
        """`place` is the `torch.device` on which everything is made."""
        self.task, self.place = task, place
        self.source = SourceFile(Path(task["problem"]))
        self.values = self.source.values(task["settings"])
        tf32.allow(allows_tf32)
        self._keeping_tf32 = functools.partial(tf32.undoing_changes, allows_tf32)
        with self._keeping_tf32():
            self.module = self.source.run(self.values, {})
        self.training = True
        """The mode of its models. KernelBench leaves them in training mode too."""

    def candidate_class(self, path: Path) -> Any:
        """Load a candidate. It sees the problem's names, as in KernelBench."""
        if path.resolve() == self.source.path.resolve():
            return self.module.Model
        if not path.is_file():
            raise Skip(f"there is no candidate {path.name}")
        source = SourceFile(path)
        values = {n: v for n, v in self.values.items() if source.repeats(self.source, n)}
        known = {name: value for name, value in vars(self.module).items() if name != "ModelNew"}
        if not (found := getattr(source.run(values, known), "ModelNew", None)):
            raise TypeError(f"{path.name} has no class `ModelNew`")
        return found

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
        weights.vary_constants(model, seed)
        return self._finished(model)

    def counterpart(self, kind: Any, seed: int, *, copies: bool) -> tuple[Any, list[str]]:
        """Return a candidate's model, and the problem's weights for which it has no place.

        It draws its weights from the same seed. With `copies`, it is given the problem's too.
        """
        ours, theirs = (self.constructed(one, seed) for one in (self.module.Model, kind))
        pairs, missing = weights.paired(ours, theirs, copies=copies)
        weights.vary_constants(ours, seed)
        for source, target in pairs:
            target.copy_(source.reshape(target.shape))
        return self._finished(theirs), missing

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
        with (
            self._seeded(seed + 1),
            self._keeping_tf32() if is_problems else contextlib.nullcontext(),
        ):
            return kind(*given).to(self.place)

    def _finished(self, model: Any) -> Any:
        cast_model(model, self._typed)
        return model if self.training else model.eval()

    def _typed(self, tensor: Any) -> Any:
        return cast(tensor, TORCH_TYPES[dtype]) if (dtype := self.task["dtype"]) else tensor

    @contextlib.contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        for seed_library in (torch.manual_seed, random.seed, np.random.seed):
            seed_library(seed % 2**32)
        with self.place:
            yield
