"""The inputs that a case is tried on, and the reference's answers to them."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Workload
from provenbench.worker.gate import blas_threads
from provenbench.worker.gate.accuracy import SHORT_SUM, same_bits
from provenbench.worker.gate.layouts import Layout

Arrays = dict[str, NDArray[Any]]


@dataclass
class Trial:
    """One set of inputs, with the reference's answer to it."""

    workload: Workload
    inputs: dict[str, Any]
    """Dense copies of the arrays, and plain values that are passed as they are."""
    layouts: dict[str, Layout]
    """How each array lay in memory when the workload returned it."""
    shares_memory: bool
    """Whether some of those arrays lay within each other."""
    purpose: str = ""
    """The words that start the reason if this trial fails."""
    exact: bool = False
    is_extra: bool = False
    """Whether it comes on top of what `inputs` gives, and is never timed."""

    @property
    def arrays(self) -> Arrays:
        return {name: v for name, v in self.inputs.items() if isinstance(v, np.ndarray)}

    @property
    def is_large(self) -> bool:
        return sum(array.nbytes for array in self.arrays.values()) > 2**24

    @functools.cached_property
    def expected(self) -> Arrays:
        with contextlib.nullcontext() if self.is_large else blas_threads.single_threaded():
            answer = self.workload.reference(**{n: widened(v) for n, v in self.inputs.items()})
        if not isinstance(answer, Mapping) or not answer:
            raise TypeError("`reference` must return a dict of outputs, by name")
        expected = {name: np.array(value) for name, value in answer.items()}
        for name, value in expected.items():
            if not value.size or value.dtype.kind not in "biufc":
                raise TypeError(f"the reference's `{name}` holds no numbers to check")
        return expected

    def derived(self, change: Callable[[NDArray[Any]], NDArray[Any]], purpose: str) -> "Trial":
        floats = {n: change(v) for n, v in self.arrays.items() if v.dtype.kind == "f" and v.size}
        inputs = self.inputs | {name: np.asarray(v).copy("K") for name, v in floats.items()}
        return replace(self, inputs=inputs, purpose=purpose, is_extra=True)


class Trials:
    """The source of a case's trials, from one seed."""

    def __init__(self, workload: Workload, seed: int) -> None:
        self._workload = workload
        self._rng = np.random.default_rng(seed)
        self._halvings = 0
        self.repeating = False
        """Whether `inputs` ignores its generator."""

    def draw(self) -> Trial:
        return _trial(self._workload, self._workload.inputs(self._rng), "")

    def after(self, last: Trial) -> Trial:
        """Draw new inputs, and note whether they equal the last."""
        trial = self.draw()
        if trial.inputs.keys() == last.inputs.keys() and not last.purpose:
            self.repeating = all(_same(v, last.inputs[n]) for n, v in trial.inputs.items())
        return trial

    def unseen(self) -> Trial:
        """Return inputs that the workload has never had, even where its own draws repeat."""
        if not self.repeating:
            return self.draw()
        self._halvings += 1  # a power of two changes no rounding, order or structure
        return self.draw().derived(lambda v: np.ldexp(v, -self._halvings), "on halved inputs, ")

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        """Yield inputs on which the faults of a long sum stand clear of its rounding."""
        own = self._workload.trials(self._rng)
        if own is not None:
            for inputs in own:
                trial = _trial(self._workload, inputs, "on the workload's own trial, ")
                trial.is_extra = True
                trial.exact = self._workload.trials_are_exact() or (
                    self._workload.tolerance() is None and _is_exact(trial)
                )
                yield trial
        elif self._workload.terms() > SHORT_SUM:
            whole = drawn.derived(_small_integers, "")
            whole.exact = self._workload.tolerance() is None
            # Rounding must not be what brings NaN in: 0/0 is no input that the workload declared.
            if _is_exact(whole) and (_has_finite_answers(whole) or not _has_finite_answers(drawn)):
                yield whole
            yield drawn.derived(_rounding_down, "on inputs that need the full precision, ")


def _trial(workload: Workload, inputs: Any, purpose: str) -> Trial:
    if not isinstance(inputs, Mapping):
        raise TypeError("`inputs` must return a dict of arrays, by name")
    # Copies, so that the workload keeps no way to reach what its buffers are compared with.
    arrays = {name: v for name, v in inputs.items() if isinstance(v, np.ndarray)}
    own = {**inputs, **{name: array.copy("K") for name, array in arrays.items()}}
    layouts = {name: Layout.of(array) for name, array in arrays.items()}
    shared = any(itertools.starmap(np.may_share_memory, itertools.combinations(arrays.values(), 2)))
    return Trial(workload, own, layouts, shared, purpose)


def _same(one: Any, other: Any) -> bool:
    return same_bits(one, other) if isinstance(one, np.ndarray) else bool(one == other)


def widened(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(
            {"f": np.float64, "c": np.complex128}.get(value.dtype.kind, value.dtype)
        )
    return value


def _small_integers(values: NDArray[Any]) -> NDArray[Any]:
    """Round to the integers −2 to 2, so that one dropped product is an error of at least 1.

    Signs, zeros, symmetry and order are kept.
    """
    return np.asarray(np.rint(values * (2.4 / (_largest(values) or 1))), values.dtype)


def _largest(values: NDArray[Any]) -> Any:
    """Return the largest finite size."""
    sizes = np.abs(values)
    largest = sizes.max()
    return largest if np.isfinite(largest) else sizes[np.isfinite(sizes)].max(initial=0)


def _is_whole(values: NDArray[Any]) -> bool:
    return bool(((values == np.rint(values)) | np.isnan(values)).all())


def _has_finite_answers(trial: Trial) -> bool:
    return all(np.isfinite(answer).all() for answer in trial.expected.values())


def _is_exact(trial: Trial) -> bool:
    """Tell whether inputs and answers are whole numbers that any order of summation keeps."""
    floats = [v for v in trial.arrays.values() if v.dtype.kind == "f"]
    if not floats or not all(map(_is_whole, floats)):
        return False
    try:
        with np.errstate(all="ignore"):
            answers = trial.expected.values()
    except (ArithmeticError, ValueError):  # such as a matrix that the rounding made singular
        return False
    limit = min(2 ** (np.finfo(v.dtype).nmant - 1) for v in floats)
    return all(v.dtype.kind == "f" and _largest(v) < limit and _is_whole(v) for v in answers)


def _rounding_down(values: NDArray[Any]) -> NDArray[Any]:
    """Nudge values so that they all shrink when rounded to the next narrower type.

    On random values, rounding errors cancel along a sum of positive terms and hide in the bound.
    Here the bits that FP16, BF16 or TF32 would drop (FP32, for doubles) lie just under a half.
    Values that have no such bits, like zeros and indices, stay as they are.
    """
    dropped = {4: 13, 8: 29}.get(values.itemsize)
    if dropped is None:
        return values
    bits = values.view(f"u{values.itemsize}")
    low = bits & bits.dtype.type(2**dropped - 1)
    # The lowest bits stay random: equal ones would bias an honest sum's rounding too.
    biased = (bits - low) | bits.dtype.type(3 << (dropped - 3)) | (low >> 3)
    return np.asarray(np.where(low == 0, bits, biased)).view(values.dtype)
