"""Checks the arguments of `bench`, and makes a task of them for each point and pass."""

import contextlib
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from provenbench.measure.grid import GridPoint, axes_taken_by
from provenbench.model.axes import BACKWARD, FORWARD, PASS_AXIS
from provenbench.model.errors import suggest
from provenbench.model.precisions import PRECISIONS, TYPE_NAMES
from provenbench.worker.functions import BenchTask

_Function = Callable[..., Any]


def require(holds: bool, message: str, error: type[Exception] = ValueError) -> None:
    if not holds:
        raise error(message)


def named_functions(functions: Any) -> dict[str, _Function]:
    if isinstance(functions, Mapping):
        pairs = [(str(name), function) for name, function in functions.items()]
    else:
        listed = functions if isinstance(functions, list | tuple) else [functions]
        pairs = [(getattr(f, "__name__", type(f).__name__), f) for f in listed]
    named = dict(pairs)
    require(bool(named), "there is no function to time")
    require(len(named) == len(pairs), "two functions have one name; pass a dict that names them")
    for name, function in named.items():
        require(callable(function), f"`{name}` is not a function", TypeError)
    return named


@dataclass(frozen=True)
class BenchArguments:
    """The arguments as the user gave them. The manual describes each."""

    names: Collection[str]
    inputs: Any
    reference: Any
    flops: Any
    bytes: Any
    terms: Any
    tolerance: Any
    precision: Any
    varies_inputs: bool
    backward: bool

    def tasks(self, points: list[GridPoint]) -> Iterator[tuple[GridPoint, BenchTask]]:
        """Yield a task for each point and pass, or raise an error for the user."""
        require(callable(self.reference), "`reference` must be a function or a module", TypeError)
        self._check_inputs(points[0].values)
        tolerances = {n: _tolerance(v) for n, v in self._by_name("tolerance").items()}
        precisions = {n: _precision(v) for n, v in self._by_name("precision").items()}
        for point in points:
            for timed_pass in (FORWARD, BACKWARD) if self.backward else (None,):
                axis = {PASS_AXIS: timed_pass} if timed_pass else {}
                terms = _count("terms", self.terms, point)
                task = BenchTask(
                    inputs=self.inputs,
                    draw_at_point=point.bound(self.inputs),
                    reference=self.reference,
                    axes=point.labels | axis,
                    flops=self._work("flops", point, timed_pass),
                    bytes=self._work("bytes", point, timed_pass),
                    terms=int(terms or 1),
                    tolerances=tolerances,
                    precisions=precisions,
                    varies_inputs=self.varies_inputs,
                )
                yield GridPoint(point.values | axis, point.labels | axis), task

    def _check_inputs(self, axes: Collection[str]) -> None:
        example = f"`lambda {', '.join(['rng', *axes])}: (x, y)`"
        require(callable(self.inputs), f"`inputs` must be a function, as in {example}", TypeError)
        try:
            with contextlib.suppress(ValueError):  # a compiled function may have no signature
                inspect.signature(self.inputs).bind(None, **dict.fromkeys(axes))
        except TypeError as error:
            taken = f"a generator{' and each axis' if axes else ''}"
            raise TypeError(f"`inputs` must take {taken}, as in {example}: {error}") from None

    def _by_name(self, argument: str) -> dict[str, Any]:
        """Return an argument's value for each function that has one."""
        given = getattr(self, argument)
        by_name = given if isinstance(given, Mapping) else dict.fromkeys(self.names, given)
        for name in map(str, by_name):
            hint = suggest(name, self.names)
            require(
                name in self.names,
                f"`{argument}` takes one value, or a dict by the functions' names. No function is "
                f"named `{name}`; {hint}",
            )
        return {str(name): value for name, value in by_name.items() if value is not None}

    def _work(self, argument: str, point: GridPoint, timed_pass: str | None) -> float | None:
        """Return a pass's count. A single count is the forward pass's, and fits no other."""
        given = getattr(self, argument)
        by_pass = given if isinstance(given, Mapping) else {FORWARD: given}
        keys = f"the keys of `{argument}` are `{FORWARD}` and `{BACKWARD}`"
        require(by_pass.keys() <= {FORWARD, BACKWARD}, keys)
        return _count(argument, by_pass.get(timed_pass or FORWARD), point)


def _count(argument: str, given: Any, point: GridPoint) -> float | None:
    if callable(given):
        try:
            inspect.signature(given).bind(**dict.fromkeys(axes_taken_by(given, point.values)))
        except TypeError as error:
            raise TypeError(f"`{argument}` can take only axes, by name: {error}") from None
        given = point.bound(given)()
    is_count = given is None or (isinstance(given, numbers.Real) and 0 <= float(given) < math.inf)
    require(is_count, f"`{argument}` must be finite, and 0 or more")
    return None if given is None else float(given)


def _tolerance(given: Any) -> float | dict[str, float]:
    if isinstance(given, Mapping):
        return {str(output): float(_tolerance(bound)) for output, bound in given.items()}  # type: ignore[arg-type]
    is_valid = isinstance(given, numbers.Real) and 0 <= float(given) < 1
    require(is_valid, "`tolerance` is relative: from 0 to under 1")
    return float(given)


def _precision(given: Any) -> str:
    """Read a precision in any letter case, or from the type that has it."""
    text = str(getattr(given, "__name__", given)).lower().removeprefix("torch.")
    text = next((short for short, name in TYPE_NAMES.items() if name == text), text)
    require(
        text in PRECISIONS, f"`precision`: no such value `{given}`; {suggest(text, PRECISIONS)}"
    )
    return text
