"""What the judge needs of a problem in any format, and KernelBench's format."""

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from provenbench.files.digests import digest
from provenbench.model.judging import Task
from provenbench.model.workload import Wrong
from provenbench.worker.judging.sources import SourceFile
from provenbench.worker.pytorch.modules import Tensors

_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Arguments(NamedTuple):
    """A call's arguments, as the values within any lists and dicts.

    For a backward pass, the upstream gradients follow them.
    """

    values: dict[str, torch.Tensor | object]
    nesting: Any

    @property
    def tensors(self) -> Tensors:
        return {name: value for name, value in self.values.items() if torch.is_tensor(value)}

    def nested(self) -> list[Any]:
        given = list(self.values.values())[: self.nesting.num_leaves]
        return list(pytree.tree_unflatten(given, self.nesting))

    def changed(self, change: Any) -> "Arguments":
        """Return the arguments with a function applied to each tensor."""
        changed = {name: change(tensor) for name, tensor in self.tensors.items()}
        return Arguments(self.values | changed, self.nesting)


class Format:
    """A loaded problem's code."""

    model_class: Any
    digest: str
    """Of the reference's source and settings."""

    def draw(self) -> Arguments:
        """Return new inputs, from PyTorch's generator and on its default device."""
        raise NotImplementedError

    def init_inputs(self) -> list[Any]:
        return []

    def candidate_class(self, path: Path) -> Any:
        raise NotImplementedError

    def named_outputs(self, result: object, *, of_reference: bool) -> Tensors:
        """Name the tensors that a call returned. This runs none of the model's code."""
        raise NotImplementedError


class KernelBench(Format):
    def __init__(self, task: Task) -> None:
        self._source = SourceFile(Path(task["problem"]))
        self._values = self._source.values(task["settings"])
        self._module = self._source.run(self._values, {})
        self.model_class = self._module.Model
        self.digest = digest([ast.unparse(self._source.tree), repr(self._values)])

    def draw(self) -> Arguments:
        given = list(self._module.get_inputs())
        leaves, nesting = pytree.tree_flatten(given)
        names = list(inspect.signature(self.model_class.forward).parameters)[1:]
        if len(leaves) != len(given) or len(leaves) > len(names):
            names = [f"inputs[{index}]" for index in range(len(leaves))]
        return Arguments(dict(zip(names, leaves, strict=False)), nesting)

    def init_inputs(self) -> list[Any]:
        return list(self._module.get_init_inputs())

    def candidate_class(self, path: Path) -> Any:
        """Load a candidate. It sees the problem's names, as in KernelBench."""
        if path.resolve() == self._source.path.resolve():
            return self.model_class
        if path.suffix == ".json":
            raise TypeError(f"{path.name} is a solution, which needs a definition as its problem")
        source = SourceFile(path)
        values = {n: v for n, v in self._values.items() if source.repeats(self._source, n)}
        known = {name: value for name, value in vars(self._module).items() if name != "ModelNew"}
        if not (model_class := getattr(source.run(values, known), "ModelNew", None)):
            raise TypeError(f"{path.name} has no class `ModelNew`")
        return model_class

    def named_outputs(self, result: object, *, of_reference: bool) -> Tensors:
        tensors = list(plain_tensors_in(result))
        if len(tensors) == 1:
            return {"output": tensors[0]}
        return {f"output[{index}]": tensor for index, tensor in enumerate(tensors)}


def plain_tensors_in(value: Any) -> Iterator[Any]:
    """Yield the tensors within any tuples, lists and dicts."""
    # Use the base types' methods, since a subclass could put off its work until it is read.
    kind = type(value)
    if kind in _PLAIN:
        yield value
    elif issubclass(kind, tuple | list):
        for item in (tuple if issubclass(kind, tuple) else list).__iter__(value):
            yield from plain_tensors_in(item)
    elif issubclass(kind, dict):
        for _, item in sorted(dict.items(value), key=lambda pair: str(pair[0])):
            yield from plain_tensors_in(item)
    elif value is not None:
        raise Wrong(
            f"it returns a `{kind.__qualname__}`, and only a plain tensor is known to be finished "
            "when the clock stops"
        )
