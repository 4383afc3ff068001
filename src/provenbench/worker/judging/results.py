"""Takes what a model returned apart into its tensors, without running any of its code."""

from collections.abc import Iterator
from typing import Any

import torch

from provenbench.model.workload import Wrong

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def named_outputs(result: object) -> dict[str, Any]:
    """Return the tensors within any tuples, lists and dicts, as `output` or `output[0]` and on."""
    tensors = list(_leaves(result))
    if len(tensors) == 1:
        return {"output": tensors[0]}
    return {f"output[{index}]": tensor for index, tensor in enumerate(tensors)}


def _leaves(value: Any) -> Iterator[Any]:
    # The base types' own methods, since a subclass could put off its work until it is read.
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
