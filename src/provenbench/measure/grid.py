"""The points of `bench`'s axes, and the arguments that are functions of those axes."""

import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from provenbench.model.axes import Value, as_text

MOST_POINTS = 10_000


class GridPoint(NamedTuple):
    values: dict[str, Any]
    """The value of each axis, as the user gave it."""
    labels: dict[str, Value]
    """Those values as a record holds them."""

    def bound(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that is also given, by name, the axes that it takes."""
        taken = {name: self.values[name] for name in axes_taken_by(function, self.values)}
        return (lambda *first: function(*first, **taken)) if taken else function


def axes_taken_by(function: Callable[..., Any], axes: Collection[str]) -> list[str]:
    if not axes:
        return []
    parameters = inspect.signature(function).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return [name for name in axes if takes_all or name in parameters]


def label_of(value: object) -> Value:
    """Return an axis's value as a number or a short text, such as `bfloat16` for a type."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    if isinstance(value, str):
        return value
    if isinstance(value, tuple | list) and all(isinstance(n, numbers.Integral) for n in value):
        return "x".join(map(str, value))
    return str(getattr(value, "__name__", value)).removeprefix("torch.")


def points_of(axes: Mapping[str, Any], reserved: Collection[str]) -> list[GridPoint]:
    """List every combination of the axes' values, or raise an error for the user."""
    if not isinstance(axes, Mapping):
        raise TypeError("`axes` must be a dict of lists, as in `{'n': [1024, 4096]}`")
    listed = {}
    for name, values in axes.items():
        if not isinstance(name, str) or not name.isidentifier() or name in reserved:
            raise ValueError(f"`axes`: `{name}` is a column of the result, or no Python name")
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"`axes`: `{name}` needs a list of values, as in `[{values!r}]`")
        listed[name] = list(itertools.islice(values, MOST_POINTS + 1))
        labels = {as_text(label_of(value)) for value in listed[name]}
        if len(labels) < len(listed[name]) or not labels:
            raise ValueError(f"`axes`: `{name}` needs one or more values, and none of them twice")
    if math.prod(map(len, listed.values())) > MOST_POINTS:
        raise ValueError(f"`axes` have over {MOST_POINTS:,} points, which is the limit")
    points = (dict(zip(listed, v, strict=True)) for v in itertools.product(*listed.values()))
    return [GridPoint(p, {name: label_of(value) for name, value in p.items()}) for p in points]
