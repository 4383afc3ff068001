"""The error bound that follows from the reference's own error, and the check against that bound.

The reference runs in FP64, and again at the precision that is declared. An output may err a few
times as much as that second run does. `judge`, `bench` and Python workloads all decide here.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from provenbench.model.precisions import (
    PRECISIONS,
    ROUNDOFF,
    TYPE_NAMES,
    coarsest,
    finest,
    is_half_precision,
)
from provenbench.model.workload import Skip, Wrong
from provenbench.worker.gate import accuracy, ties
from provenbench.worker.gate.accuracy import FEW_ELEMENTS
from provenbench.worker.gate.arrays import as_fp64, library_of, nudged, on_host
from provenbench.worker.gate.expected import Bound, Expected, flat, non_finite_in
from provenbench.worker.gate.layouts import dtype_of, float_limits, format_name

LOOSEST, _LOOSEST_MEAN, _MOST_GAIN = 0.25, 0.15, 0.03
"""No reference widens these: an element's error, the mean error, and a factor on the whole."""
_MARGIN, _HALF_MARGIN = 16, 4
"""Another order of summation can err ten times as much as the reference, and TF32 a hundred times
or more. In half precision the order hardly matters, since sums are kept in FP32."""
_LOST_BY_CHANCE = 8
"""In half precision, so many sums of a small output may happen to cancel."""
_NOTABLE_WIDENING = 100
_MOST_EXCUSED = 2**26
_MOST_NUDGES, _MOST_FRUITLESS_NUDGES = 128, 32
"""How often the reference is run with other last bits in its inputs."""
_PRECISION_OF_TYPE = {name: precision for precision, name in TYPE_NAMES.items()} | {
    "complex128": "fp64",
    "complex64": "fp32",
    # What is computed from FP8 is wider.
    "float8_e4m3fn": "bf16",
    "float8_e5m2": "bf16",
}

Outputs = Mapping[str, Any]
Change = Callable[[Any], Any]


class Unstable(Skip):
    """The reference's own answer is too far from its answer in FP64 to give a bound."""


class InputPrecisions(NamedTuple):
    """The range of precisions among a call's floating inputs and weights."""

    finest: str
    """At least FP32, in which narrower inputs are summed."""
    coarsest: str

    @classmethod
    def among(cls, dtypes: Iterable[np.dtype[Any]]) -> "InputPrecisions":
        names = (name for name in map(format_name, dtypes) if name in _PRECISION_OF_TYPE)
        every = [_PRECISION_OF_TYPE[name] for name in names]
        return cls(finest("fp32", *every), coarsest(*every or ["fp32"]))

    def of_output(self, dtype: np.dtype[Any]) -> str:
        """Return the precision of an output's type, within the range of the inputs'.

        So a function gets no wider bound by returning a narrower type than any of its inputs.
        """
        of_type = _PRECISION_OF_TYPE.get(format_name(dtype), self.coarsest)
        return finest(coarsest(of_type, self.finest), self.coarsest)


def type_at(precision: str) -> np.dtype[Any]:
    """Return the type whose least bound a precision has."""
    return dtype_of(TYPE_NAMES["fp16" if precision == "tf32" else precision])


class Accuracy(NamedTuple):
    share: float
    """The largest error, as a share of the bound."""
    bound: float


class Answer:
    """The right outputs for one set of inputs. A subclass runs the reference."""

    def __init__(
        self,
        exact: Outputs,
        types: Mapping[str, str],
        inputs: InputPrecisions,
        *,
        terms: int,
        are_gradients: bool,
    ) -> None:
        """`exact` are the outputs in FP64, and `types` has the precision of each output's type.

        No bound is under the least bound for a sum of `terms` terms.
        """
        self.types, self._inputs = types, inputs
        self._terms, self._are_gradients = terms, are_gradients
        with np.errstate(all="ignore"):
            self.expected = {
                name: Expected(want, float_limits(type_at(types[name])).tiny)
                for name, want in exact.items()
            }
        self._bounds: dict[str | None, dict[str, Bound | None]] = {}
        self._sources: dict[str, ties.Source | None] = {}

    def arrays(self) -> Mapping[str, Any]:
        """Return the inputs that are arrays."""
        raise NotImplementedError

    def outputs(self, emulated: str | None, change: Change | None = None) -> Outputs:
        """Run the reference in the inputs' types, or as if in a narrower format.

        `change` is applied to the floating inputs first.
        """
        raise NotImplementedError

    def outputs_in_fp64(self, replaced: Mapping[str, NDArray[np.float64]]) -> Outputs:
        """Run the reference in FP64, with other values for some inputs."""
        raise NotImplementedError

    def bound(self, name: str, precision: str | None) -> Bound:
        """Return an output's bound at a declared precision, or raise Unstable."""
        emulated = self._emulated(name, precision)
        if emulated not in self._bounds:
            with np.errstate(all="ignore"):
                self._bounds[emulated] = self._derived(emulated)
        if (bound := self._bounds[emulated][name]) is None:
            raise Unstable(
                f"at {emulated or self.types[name]} its `{name}` is far from that in FP64, or not "
                "finite. It is random (as dropout is, without `eval()`), overflows, hangs on ties, "
                "or is rounding noise"
            )
        return bound

    def check(self, name: str, got: Any, precision: str | None, *, strict: bool) -> Accuracy:
        """Raise Wrong unless an output meets a precision's bound. None is that of its type.

        `strict` also checks that small values keep their leading digits.
        """
        with np.errstate(all="ignore"):
            outcome = self._outcome(name, got, precision, strict=strict)
            if not isinstance(outcome, Accuracy):
                raise Wrong(f"`{name}` {outcome()}")
        return outcome

    def first_met(
        self, name: str, got: Any, precisions: Iterable[str], *, strict: bool
    ) -> str | None:
        """Return the first of some precisions whose bound an output meets."""
        for precision in precisions:
            with contextlib.suppress(Unstable, RuntimeError), np.errstate(all="ignore"):
                if isinstance(self._outcome(name, got, precision, strict=strict), Accuracy):
                    return precision
        return None

    def advice(self, name: str, got: Any, precision: str | None, *, strict: bool) -> str:
        """Return a sentence for a failure's reason, if a coarser precision would let it pass."""
        declared = PRECISIONS.index(self._emulated(name, precision) or self.types[name])
        coarser = PRECISIONS[declared + 1 :] if self.expected[name].is_floating else ()
        met = self.first_met(name, got, coarser, strict=strict)
        return f". It is as exact as {met}, which `precision` can allow" if met else ""

    def notes_on(self, name: str, precision: str | None) -> list[str]:
        """Return a note for the row if the reference's own error makes an output's bound wide."""
        least = self._least(name, self._emulated(name, precision) or self.types[name])
        if self.bound(name, precision).worst <= _NOTABLE_WIDENING * least.worst:
            return []
        return [f"the reference's own error widens the bound of `{name}` over {_NOTABLE_WIDENING}×"]

    def _emulated(self, name: str, precision: str | None) -> str | None:
        """Return a declared precision if it is coarser than the output's type."""
        own_type = self.types[name]
        return precision if precision and coarsest(precision, own_type) != own_type else None

    # Deriving the bound

    def _derived(self, emulated: str | None) -> dict[str, Bound | None]:
        outputs = self.outputs(emulated)

        def derived(name: str, scale: float) -> Bound | None:
            return self._from_error(name, outputs[name], emulated or self.types[name], scale)

        bounds = {name: derived(name, expected.rms) for name, expected in self.expected.items()}
        sound = (e.rms for name, e in self.expected.items() if bounds[name] and e.is_floating)
        largest = max(sound, default=0)
        # An output may cancel to nothing, as the gradient of a bias before a normalisation does.
        # Its rounding noise is then measured against the size of the other outputs.
        for name in (name for name, bound in bounds.items() if not bound and largest):
            bound, least = derived(name, largest), self._least(name, emulated or self.types[name])
            # A random output is no such noise: it is neither tiny, nor tinier still in FP64.
            is_tiny = bound and bound.worst <= 16 * least.worst
            cancels = bound and Expected(outputs[name], 0).rms > 4 * self.expected[name].rms
            bounds[name] = bound if is_tiny or cancels else None
        return bounds

    def _least(self, name: str, precision: str) -> Bound:
        """Return the bound that holds however exact the reference happens to be."""
        expected = self.expected[name]
        error = accuracy.default_bound(type_at(precision), self._terms) * expected.is_floating
        lost, leading = accuracy.may_lose(expected.size), accuracy.leading_error(error)
        return Bound(error, error, lost, leading, expected.rms, is_half_precision(precision))

    def _from_error(self, name: str, own: Any, precision: str, scale: float) -> Bound | None:
        """Derive a bound from the reference's own output. Return None if that is far off too."""
        expected, least = self.expected[name], self._least(name, precision)._replace(scale=scale)
        if len(flat(own)) != expected.size:
            return None
        if not expected.is_floating:
            is_sound = expected.errors(own, least).beyond <= self._most_excused(name, least)
            is_sound = is_sound or len(self._to_excuse(name, own, least)) <= self._most_excused(
                name, least
            )
            return least if is_sound else None
        is_half = is_half_precision(precision) or own.itemsize <= 2
        few = expected.size // (4 if self._are_gradients and not is_half else 20)
        for limit, margin in self._limits(least.worst, is_half=is_half):
            if (errors := expected.errors(own, least._replace(worst=limit))).beyond <= few:
                least = least._replace(is_half=margin == _HALF_MARGIN)
                break
        else:
            return None
        if errors.beyond and non_finite_in(flat(own)) > expected.non_finite:
            return None
        bound = least._replace(worst=max(least.worst, min(margin * errors.worst, LOOSEST)))
        # Some of the few may be within the bound after all, and then count as a candidate's would.
        counted = expected.errors(own, bound) if errors.beyond else errors
        has_gain = expected.size > FEW_ELEMENTS and abs(counted.gain) > _MOST_GAIN / 2
        if has_gain or counted.mean > _LOOSEST_MEAN / 2:
            return None
        mean = max(least.mean, min(margin * errors.mean, _LOOSEST_MEAN), 2 * counted.mean)
        by_chance = _LOST_BY_CHANCE * bound.is_half
        return bound._replace(mean=mean, lost=least.lost + 4 * counted.lost + by_chance)

    def _limits(self, least: float, *, is_half: bool) -> Iterator[tuple[float, int]]:
        """Yield limits on the reference's errors that count, each with its margin.

        A few errors far beyond rounding, as at a threshold, must not widen the bound. So the first
        limit that leaves out only a few applies.
        """
        has_half_inputs = is_half_precision(self._inputs.coarsest)
        if not is_half and (self._are_gradients or has_half_inputs):
            yield _MARGIN * least, _MARGIN
        if is_half or has_half_inputs:
            yield from ((limit, _HALF_MARGIN) for limit in (LOOSEST / _HALF_MARGIN, LOOSEST))
        else:
            yield LOOSEST / _MARGIN, _MARGIN

    # Checking an output

    def _outcome(
        self, name: str, got: Any, precision: str | None, *, strict: bool
    ) -> Accuracy | Callable[[], str]:
        """Return an output's accuracy, or a function that words its fault."""
        bound, emulated = self.bound(name, precision), self._emulated(name, precision)
        expected = self.expected[name]
        errors = expected.errors(got, bound)
        if errors.beyond and self._repeats_an_index(name, got):
            return lambda: f"{expected.describe(got, bound)}. A row has the same index twice"
        if errors.beyond and not self._excuses(name, got, bound, errors.beyond, emulated):
            return functools.partial(expected.describe, got, bound)
        if errors.mean > bound.mean:
            return lambda: (
                f"has a mean error of {errors.mean:.2g}, and the bound is {bound.mean:.2g}"
            )
        if expected.size > FEW_ELEMENTS and abs(errors.gain) > _MOST_GAIN:
            return lambda: f"is {1 + errors.gain:.3f} times the reference as a whole"
        if strict and errors.lost > bound.lost:
            return lambda: (
                f"has lost its small values: {errors.lost:,} of {expected.size:,} lack their "
                "leading digits, which the reference keeps"
            )
        return Accuracy(errors.worst / bound.worst if bound.worst else 0.0, bound.worst)

    def _most_excused(self, name: str, bound: Bound) -> int:
        """Return how many elements rounding may decide.

        Many indices can hang on near ties. One activation on the other side of a threshold changes
        whole rows of a gradient, which in half precision the reference's own error shows anyway.
        """
        expected = self.expected[name]
        share = expected.size // (20 if expected.is_floating else 4)
        if self._are_gradients and not bound.is_half:
            share = expected.size
        return min(max(FEW_ELEMENTS, share), _MOST_EXCUSED)

    def _excuses(self, name: str, got: Any, bound: Bound, count: int, emulated: str | None) -> bool:
        """Tell whether the `count` elements beyond the bound are all ties, or ill-conditioned.

        An element is ill-conditioned if the reference's own value there misses the bound too, and
        by about as much, once the inputs' last bits change.
        """
        expected, most = self.expected[name], self._most_excused(name, bound)
        if expected.is_floating and count > most:
            return False
        places, fruitless = self._to_excuse(name, got, bound), 0
        own = (self.outputs(emulated) for _ in range(1))
        reruns = itertools.chain(own, self._nearby(name, bound, emulated))
        while 0 < len(places) <= most and fruitless <= _MOST_FRUITLESS_NUDGES:
            if not (outputs := next(reruns, None)):
                break
            candidate, rerun = (flat(array)[places] for array in (got, outputs[name]))
            if expected.is_floating:
                want = expected.want[places]
                moved, off = (abs(as_fp64(values) - want) for values in (rerun, candidate))
                is_beyond_too = moved > bound.worst * abs(want).clip(min=bound.scale)
                is_excused = is_beyond_too & (off <= 2 * moved) & (moved < math.inf)
            else:
                is_excused = candidate == rerun
            is_fruitful = 20 * int(is_excused.sum()) >= len(places)
            places, fruitless = places[~is_excused], 0 if is_fruitful else fruitless + 1
        return not len(places)

    def _to_excuse(self, name: str, got: Any, bound: Bound) -> Any:
        """Return the places of the elements beyond the bound, without the indices among ties."""
        expected, library = self.expected[name], library_of(got)
        marks = expected.beyond(got, bound)
        if source := self._source_of(name):
            tied = source.tied(*self._as_indices(name, got)).reshape(-1)
            marks &= ~library.asarray(tied, device=marks.device)
        return library.where(marks)[0]

    def _nearby(self, name: str, bound: Bound, emulated: str | None) -> Iterator[Outputs]:
        """Yield the reference's own outputs on inputs with other last bits."""
        precision = emulated or self.types[name]
        precision = coarsest(precision, self._inputs.coarsest) if bound.is_half else precision
        step = ROUNDOFF[precision] * (2 if is_half_precision(precision) else 64)
        for run in range(_MOST_NUDGES // 2):
            for signed in (step, -step):
                seeds = itertools.count(run << 16)  # each array, or piece of one, has other signs
                yield self.outputs(emulated, functools.partial(_nudged, signed, seeds))

    def _source_of(self, name: str) -> ties.Source | None:
        """Return the input that an output holds indices into, if any."""

        def rerun(replaced: str, values: NDArray[np.float64]) -> ties.Indices:
            return on_host(self.outputs_in_fp64({replaced: values})[name])

        expected = self.expected[name]
        if name not in self._sources and "int" in str(expected.want.dtype):
            want = on_host(expected.want).reshape(expected.shape)
            self._sources[name] = ties.source_of(want, self.arrays(), rerun)
        return self._sources.get(name)

    def _repeats_an_index(self, name: str, got: Any) -> bool:
        if "int" not in str(self.expected[name].want.dtype):
            return False
        return ties.repeats_an_index(*self._as_indices(name, got), self._source_of(name))

    def _as_indices(self, name: str, got: Any) -> tuple[ties.Indices, ties.Indices]:
        expected = self.expected[name]
        return on_host(got).reshape(expected.shape), on_host(expected.want).reshape(expected.shape)


def _nudged(step: float, seeds: Iterator[int], values: Any) -> Any:
    return nudged(values, step, next(seeds))
