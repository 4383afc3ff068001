"""A workload around a plain function, and the names of what a function returns."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from provenbench.model.workload import Workload, Wrong


class Function(Workload):
    """A workload whose call takes the inputs and returns every output."""

    function: Callable[..., object] | None = None
    """What the user gave, which may be a module with weights."""
    is_backward = False
    """Whether the outputs are gradients, and each call uses up the forward pass before it."""

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], object]:
        """Return the call to time, with no harness code between the clock and the function."""
        raise NotImplementedError

    def completed(self, result: object) -> object:
        """Return a call's outputs, from its result. This runs after the clock has stopped."""
        return result

    def reference_notes(self) -> list[str]:
        """Return sentences on what the reference cannot show."""
        return []

    def weight_types(self) -> list[np.dtype[Any]]:
        """Return the types of the arrays that the reference has beside its inputs."""
        return []


def call_of(workload: Workload, arguments: Mapping[str, Any]) -> Callable[[], object]:
    if isinstance(workload, Function):
        return workload.bound(arguments)
    return functools.partial(workload.run, **arguments)


def named_result(workload: Workload, result: Any, names: Sequence[str]) -> dict[str, Any]:
    """Name what a call returned: a dict, a tuple in the reference's order, or the one output."""
    if isinstance(workload, Function):
        result = workload.completed(result)
    if result is None:
        raise Wrong(f"nothing was returned, and there is no argument for the output `{names[0]}`")
    if isinstance(result, Mapping):
        if missing := [name for name in names if name not in result]:
            raise Wrong(f"the dict that was returned has no `{missing[0]}`")
        return {name: result[name] for name in names}
    values = result if isinstance(result, Sequence) else [result]
    if len(values) != len(names):
        raise Wrong(f"{len(values)} were returned, and the reference returns {len(names)}")
    return dict(zip(names, values, strict=True))
