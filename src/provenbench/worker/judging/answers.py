"""The right answer to one trial, and the check of a candidate's output against it.

The error that a candidate is allowed is derived from the error of the problem's own model. An error
is relative to the larger of an element's size and the output's RMS, as in the gate.
"""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from provenbench.model.judging import PRECISIONS
from provenbench.model.workload import Wrong
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.layouts import dtype_of
from provenbench.worker.judging import precisions
from provenbench.worker.judging.precisions import ROUNDOFF, TORCH_TYPES, pieces_of
from provenbench.worker.judging.problems import Arguments, LoadedProblem, named_outputs
from provenbench.worker.timing.sampler import settle

_LOOSEST = 0.25
_FLOOR_TERMS = 4096
"""No bound is under the gate's for a sum of this length, however exact PyTorch happens to be."""
_MOST_EXCUSED = 2**20

_NUDGES = 16
"""How many random changes of the inputs' last bits are tried, since one may cancel in a sum."""


class Errors(NamedTuple):
    """An output's errors, apart from those that are `beyond` a limit."""

    worst: float
    mean: float
    beyond: int
    lost: int
    """How many elements lack their leading digit, however small they are."""


class Bound(NamedTuple):
    worst: float
    mean: float
    lost: int


def flat(tensor: Any) -> Any:
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).flatten()


class Expected:
    """One output of the model in FP64."""

    def __init__(self, want: Any, tiny: float) -> None:
        """Values under `tiny` may be flushed to zero."""
        self.shape = (*want.shape, 2) if want.is_complex() else tuple(want.shape)
        self.want, self._tiny = flat(want), tiny
        self.size, self.is_floating = self.want.numel(), self.want.is_floating_point()
        self.non_finite, self.typical = 0, 1.0
        if self.is_floating and self.size:
            self.non_finite = non_finite_in(self.want)
            pieces = (p.nan_to_num(0, 0, 0) if self.non_finite else p for p in pieces_of(self.want))
            norm = math.hypot(*(float(torch.linalg.vector_norm(piece)) for piece in pieces))
            self.typical = max(norm / math.sqrt(max(1, self.size - self.non_finite)), tiny)

    def bound_from(self, model_output: Any, precision: str) -> Bound | None:
        """Derive the bound from the model's own output. Return None if that is far off too.

        A few errors far beyond rounding, as at a threshold, do not widen the bound.
        """
        # Another order of summation can cost ten times PyTorch's error, and TF32 a hundred times
        # or more. In a narrow format the order hardly matters, since sums are kept in FP32.
        margin = 16 if ROUNDOFF[precision] <= ROUNDOFF["fp32"] else 4
        errors = self.errors(model_output, _LOOSEST / margin)
        if errors.beyond > self.size // 20 or non_finite_in(flat(model_output)) > self.non_finite:
            return None
        dtype = dtype_of(TORCH_TYPES["fp16" if precision == "tf32" else precision])
        floor = accuracy.default_bound(dtype, _FLOOR_TERMS) if self.is_floating else 0
        worst, mean = (max(margin * error, floor) for error in errors[:2])
        return Bound(worst, mean, max(1, self.size // 100) + 4 * errors.lost)

    def errors(self, got: Any, limit: float) -> Errors:
        rows = [torch.zeros(4, dtype=torch.float64, device=self.want.device)]
        negligible = max(accuracy.REFERENCE_ROUNDING * self.typical, self._tiny)
        for error, size in self._pieces(got):
            lost = (error > size / 2) & (size > negligible)
            relative = error.div_(size.clamp_min_(self.typical))
            is_within = relative <= limit
            within = relative.where(is_within, 0)
            counts = (~is_within).count_nonzero().double(), lost.count_nonzero().double()
            rows.append(torch.stack([within.max(), within.sum(), *counts]))
        table = torch.stack(rows).cpu().numpy()
        _, total, beyond, lost = table.sum(axis=0)
        return Errors(float(table[:, 0].max()), total / max(1, self.size), int(beyond), int(lost))

    def beyond(self, got: Any, limit: float) -> Any:
        """Mark the elements whose error is not within a limit."""
        pieces = self._pieces(got)
        return torch.cat([~(e / size.clamp_min_(self.typical) <= limit) for e, size in pieces])

    def excuses(self, got: Any, bound: Bound, count: int, nearby: Iterable[Any]) -> bool:
        """Tell whether the `count` elements beyond the bound are all ill-conditioned ones.

        `nearby` are the model's own outputs on inputs that differ in their last bits.
        """
        if count > min(max(accuracy.FEW_ELEMENTS, self.size // 20), _MOST_EXCUSED):
            return False
        places = self.beyond(got, bound.worst).nonzero()[:, 0]
        candidate, want = flat(got)[places], self.want[places]
        is_excused = torch.zeros_like(places, dtype=torch.bool)
        for output in nearby:
            model = flat(output)[places]
            if self.is_floating:
                is_as_close = (candidate - want).abs() <= 2 * (model - want).abs()
                is_excused |= is_as_close & model.isfinite()
            else:
                is_excused |= candidate == model
            if is_excused.all():
                return True
        return False

    def describe(self, got: Any, bound: Bound) -> str:
        """Say how far off an output is, and where."""
        wrong, got = self.beyond(got, bound.worst), flat(got)
        first = int(wrong.view(torch.uint8).argmax())
        if not self.is_floating:
            why = "must match exactly"
        elif non_finite_in(got) > self.non_finite:
            why = "is NaN or infinite, or was never written"
            first = int((~got.isfinite() & wrong).view(torch.uint8).argmax())
        else:
            worst = self.errors(got, math.inf).worst
            why = f"is off by {worst / bound.worst:.3g} times the bound of {bound.worst:.2g}"
        place = list(map(int, np.unravel_index(first, self.shape)))
        count = sum(int(piece.count_nonzero()) for piece in pieces_of(wrong))
        return (
            f"{why}: {count:,} of {self.size:,} elements{_region(wrong.view(self.shape))}, such as "
            f"{place} = {got[first].item():.7g}, where the reference has "
            f"{self.want[first].item():.7g}"
        )

    def allowed(self, bound: Bound) -> tuple[Any, Any]:
        """Return the lowest and highest value that passes, for elements from all over it."""
        want = self.want[:: self.size >> 16 | 1].double().nan_to_num(0, 0, 0).cpu()
        reach = bound.worst * want.abs().clamp_min(self.typical)
        return want - reach, want + reach

    def _pieces(self, got: Any) -> Iterator[tuple[Any, Any]]:
        """Yield the absolute errors and the sizes. A wrong NaN's error is NaN."""
        pairs = zip(pieces_of(flat(got)), pieces_of(self.want), strict=True)
        for piece, want in pairs if self.size else ():
            if not self.is_floating:
                error = (piece != want).double()
                yield error, torch.zeros_like(error)
            elif self.non_finite:
                is_same = (piece == want) | (piece.isnan() & want.isnan())
                error = (piece - want).abs_().masked_fill_(is_same, 0)
                yield error, want.nan_to_num(0, 0, 0).abs()
            else:
                yield (piece - want).abs_(), want.abs()


def non_finite_in(values: Any) -> int:
    if not values.is_floating_point() or values.sum().isfinite():
        return 0
    return sum(int((~piece.isfinite()).count_nonzero()) for piece in pieces_of(values))


def _region(wrong: Any) -> str:
    """Return the smallest slice that holds the marked elements, unless that is the whole."""
    spans = []
    for axis, length in enumerate(wrong.shape):
        along = wrong.reshape(math.prod(wrong.shape[:axis]), length, -1).any(2).any(0)
        start, rest = (int(marks.view(torch.uint8).argmax()) for marks in (along, along.flip(0)))
        spans.append(f"{start}:{length - rest}" if start or rest else ":")
    return "" if set(spans) <= {":"} else f", all within [{', '.join(spans)}]"


class Precisions(NamedTuple):
    data: str
    """The precision of the problem's inputs and weights."""
    declared: str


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
        levels: Precisions,
        arguments: Arguments,
        seed: int,
        *,
        is_quick: bool = False,
    ) -> None:
        self._problem, self._precisions = problem, levels
        self._arguments, self._seed, self._is_quick = arguments, seed, is_quick
        tiny = torch.finfo(TORCH_TYPES[levels.data]).tiny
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
        data, declared = map(PRECISIONS.index, self._precisions)
        share = functools.partial(self._share, name, got, strict=strict)

        def meets(precision: str) -> bool:
            return isinstance(share(precision), float)

        outcome = share(PRECISIONS[declared])
        if isinstance(outcome, float):
            met = filter(meets, PRECISIONS[data:declared])
            return Accuracy(outcome, next(met, PRECISIONS[declared]))
        reason = f"`{name}` {outcome()}"
        with contextlib.suppress(RuntimeError, StopIteration):  # it is only a hint
            coarser = next(filter(meets, PRECISIONS[declared + 1 :]))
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
            return precisions.change_in_place(tensor.clone(), change) if change else tensor.clone()

        inputs, model = self._arguments.changed(copy).nested(), self._problem.model(self._seed)
        with precisions.Tf32KeptOff():
            result = precisions.outputs_at(precision, self._precisions.data, model, inputs)
            return named_outputs(result)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Use the whole device for a while, and then leave it to the candidates."""
        with contextlib.ExitStack() as afterwards:
            if self._problem.place.type == "cuda":
                afterwards.callback(torch.cuda.empty_cache)
            elif not self._is_quick:  # waiting for threads to rest would take longer than the work
                torch.set_num_threads(len(os.sched_getaffinity(0)))
                afterwards.callback(settle)
                afterwards.callback(torch.set_num_threads, 1)  # this runs first
            yield


def _nudged(values: Any, step: float, generator: Any) -> Any:
    """Move each value by a share of its size, up or down. Whole numbers may be labels, and stay."""
    signs = torch.empty_like(values).bernoulli_(0.5, generator=generator) * 2 - 1
    return values.where(values == values.round(), values + values * signs * step)
