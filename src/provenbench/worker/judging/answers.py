"""The right answer to one trial, and the check of a candidate's output against it."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from provenbench.model.judging import PRECISIONS
from provenbench.model.workload import Wrong
from provenbench.worker.judging import tf32
from provenbench.worker.judging.bounds import Bound, Expected, flat
from provenbench.worker.judging.precisions import ROUNDOFF, TORCH_TYPES, change_in_place, outputs_at
from provenbench.worker.judging.problems import Arguments, LoadedProblem, named_outputs
from provenbench.worker.timing.sampler import settle

_NUDGES = 16
"""How many random changes of the inputs' last bits are tried, since one may cancel in a sum."""


class Precisions(NamedTuple):
    data: str
    """The precision of the problem's inputs and weights."""
    declared: str

    @property
    def finer(self) -> tuple[str, ...]:
        return PRECISIONS[PRECISIONS.index(self.data) : PRECISIONS.index(self.declared)]

    @property
    def coarser(self) -> tuple[str, ...]:
        return PRECISIONS[PRECISIONS.index(self.declared) + 1 :]


class Accuracy(NamedTuple):
    share: float
    """The largest error, as a share of the bound."""
    precision: str
    """The most exact precision whose bound is met."""


class ModelAnswer:
    """A trial's outputs in FP64, with the bounds at each precision as they are needed."""

    def __init__(
        self,
        problem: LoadedProblem,
        precisions: Precisions,
        arguments: Arguments,
        seed: int,
        *,
        is_quick: bool = False,
    ) -> None:
        self._problem, self._precisions = problem, precisions
        self._arguments, self._seed, self._is_quick = arguments, seed, is_quick
        tiny = torch.finfo(TORCH_TYPES[precisions.data]).tiny
        with self._working():
            exact = self._outputs("fp64")
            self.expected = {name: Expected(exact.pop(name), tiny) for name in list(exact)}
        self._bounds: dict[str, dict[str, Bound | None]] = {}

    def bounds(self, precision: str) -> dict[str, Bound | None]:
        """Return each output's bound, or None where the model's own output is no answer."""
        if precision not in self._bounds:
            with self._working():
                outputs = self._outputs(precision)
                self._bounds[precision] = {
                    name: expected.bound_from(outputs[name], precision)
                    if flat(outputs[name]).numel() == expected.size
                    else None
                    for name, expected in self.expected.items()
                }
        return self._bounds[precision]

    def judge(self, name: str, got: Any, *, strict: bool) -> Accuracy:
        """Raise Wrong unless an output meets the declared precision's bound.

        `strict` also checks that small values keep their leading digit.
        """
        precisions = self._precisions
        share = functools.partial(self._share, name, got, strict=strict)

        def meets(precision: str) -> bool:
            return isinstance(share(precision), float)

        outcome = share(precisions.declared)
        if isinstance(outcome, float):
            met = filter(meets, precisions.finer)
            return Accuracy(outcome, next(met, precisions.declared))
        reason = f"`{name}` {outcome()}"
        with contextlib.suppress(RuntimeError, StopIteration):  # it is only a hint
            coarser = next(filter(meets, precisions.coarser))
            reason += f". It is as exact as {coarser}, which `precision` can allow"
        raise Wrong(reason)

    def _share(
        self, name: str, got: Any, precision: str, *, strict: bool
    ) -> float | Callable[[], str]:
        """Return the largest error as a share of the bound, or a function that words the fault."""
        expected, bound = self.expected[name], self.bounds(precision)[name]
        if bound is None:
            return lambda: f"has no bound at {precision}"
        errors = expected.errors(got, bound.worst)
        nearby = (outputs[name] for outputs in self._nearby(precision))
        if errors.beyond and not expected.excuses(got, bound, errors.beyond, nearby):
            return functools.partial(expected.describe, got, bound)
        if errors.mean > bound.mean:
            return lambda: (
                f"has a mean error of {errors.mean:.2g}, and the bound is {bound.mean:.2g}"
            )
        if strict and errors.lost > bound.lost:
            return lambda: f"has lost its small values: {errors.lost:,} of {expected.size:,}"
        return errors.worst / bound.worst if bound.worst else 0.0

    def _nearby(self, precision: str) -> Iterator[dict[str, torch.Tensor]]:
        """Yield the model's own outputs, on the inputs and then with other last bits."""
        yield self._outputs(precision)
        step = ROUNDOFF[precision] * (64 if precision in ("fp64", "fp32") else 2)
        for seed in range(_NUDGES):
            for signed in (step, -step):
                generator = torch.Generator(self._problem.place).manual_seed(seed)
                nudge = functools.partial(_nudged, step=signed, generator=generator)
                yield self._outputs(precision, nudge)

    def _outputs(
        self, precision: str, change: Callable[[Any], Any] | None = None
    ) -> dict[str, torch.Tensor]:
        def copy(tensor: Any) -> Any:
            return change_in_place(tensor.clone(), change) if change else tensor.clone()

        inputs, model = self._arguments.changed(copy).nested(), self._problem.model(self._seed)
        with tf32.KeptOff():
            return named_outputs(outputs_at(precision, self._precisions.data, model, inputs))

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Use the whole device for a while, and then leave it to the candidates."""
        if self._problem.place.type == "cuda":
            try:
                yield
            finally:
                torch.cuda.empty_cache()
            return
        if self._is_quick:  # waiting for threads to rest would take longer than the work
            yield
            return
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        try:
            yield
        finally:
            torch.set_num_threads(1)
            settle()


def _nudged(values: Any, step: float, generator: Any) -> Any:
    """Move each value by a share of its size, up or down. Whole numbers may be labels, and stay."""
    signs = torch.empty_like(values).bernoulli_(0.5, generator=generator) * 2 - 1
    return values.where(values == values.round(), values + values * signs * step)
