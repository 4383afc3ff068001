"""What `run` takes and returns: which outputs it fills, and the type that each is held to."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from provenbench.model.workload import Workload, Wrong
from provenbench.worker.gate import formats
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.trials import Trial


class Function(Workload):
    """A workload around a plain function, which takes the inputs and returns every output."""

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], object]:
        """Return the call to time, with no harness code between the clock and the function."""
        raise NotImplementedError


@dataclass(frozen=True)
class Outputs:
    layouts: dict[str, Layout]
    returned: list[str]
    """The outputs that `run` has no argument for, in the reference's order."""

    @property
    def filled(self) -> dict[str, Layout]:
        return {name: a for name, a in self.layouts.items() if name not in self.returned}

    def named(self, result: Any) -> dict[str, object]:
        """Name what `run` returned: a dict, a tuple in the reference's order, or the one output."""
        names = self.returned
        if result is None:
            raise Wrong(
                f"nothing was returned, and there is no argument for the output `{names[0]}`"
            )
        if isinstance(result, Mapping):
            if missing := [name for name in names if name not in result]:
                raise Wrong(f"the dict that was returned has no `{missing[0]}`")
            return {name: result[name] for name in names}
        values = result if isinstance(result, Sequence) else [result]
        if len(values) != len(names):
            raise Wrong(f"{len(values)} were returned, and the reference has {len(names)} outputs")
        return dict(zip(names, values, strict=True))


def bound(workload: Workload, arguments: Mapping[str, Any]) -> Callable[[], object]:
    if isinstance(workload, Function):
        return workload.bound(arguments)
    return functools.partial(workload.run, **arguments)


def outputs_of(workload: Workload, first: Trial) -> Outputs:
    declared, inputs = workload.outputs(), first.arrays
    if unknown := declared.keys() - first.answers.keys():
        raise ValueError(f"`outputs` names {sorted(unknown)}, which the reference does not return")
    given = [values.layout.dtype for values in inputs.values()]
    returned = [name for name in first.answers if name not in inputs and not _takes(workload, name)]
    layouts = {}
    for name, want in first.answers.items():
        if name in inputs:
            if first.layouts[name].may_overlap:
                raise ValueError(
                    f"`{name}` is an output, but its elements share memory (strides "
                    f"{first.layouts[name].strides}): return a copy of it from `inputs`"
                )
            layouts[name] = inputs[name].layout
            continue
        default = _returned_type if name in returned else _filled_type
        dtype = formats.dtype_of(declared[name]) if name in declared else None
        dtype = dtype or default(want.layout.dtype, given)
        layouts[name] = Layout.from_array(np.empty(want.layout.shape, dtype))
    return Outputs(layouts, returned)


def _filled_type(want: np.dtype[Any], given: list[np.dtype[Any]]) -> np.dtype[Any]:
    return want if not given or (want.kind in "biu" and given[0].kind in "fc") else given[0]


def _returned_type(want: np.dtype[Any], given: list[np.dtype[Any]]) -> np.dtype[Any]:
    """Return the first floating input's type, so that a narrower result gets no wider bound.

    FP8 does not count, since what is computed from it is wider.
    """
    floats = (d for d in given if d.kind in "fc" and formats.stored_bytes(d) > 1)
    return next(floats, np.dtype(np.float32)) if want.kind in "fc" else want


def _takes(workload: Workload, name: str) -> bool:
    if isinstance(workload, Function):
        return False
    try:
        inspect.signature(workload.run).bind_partial(**{name: None})
    except ValueError:  # a compiled function may have no signature
        return True
    except TypeError:
        return False
    return True
