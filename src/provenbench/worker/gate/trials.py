"""The inputs that a case is tried on, and the reference's answers to them."""

import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate import accuracy, variations
from provenbench.worker.gate.accuracy import SHORT_SUM, same_bits
from provenbench.worker.gate.arrays import as_fp64, library_of
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.layouts import Layout, as_held, float_limits, stored_bytes
from provenbench.worker.gate.reference_answers import ReferenceAnswer
from provenbench.worker.gate.references import Reference, ReferenceInputs, Sample, Values
from provenbench.worker.gate.variations import ROUNDING_DOWN, is_whole_numbers, rounding_down


@dataclass
class Trial:
    """One set of inputs, with the reference's answer to it."""

    reference: Reference
    inputs: dict[str, Values | object]
    """The `Values` of the arrays, and plain values that are passed as they are."""
    layouts: dict[str, Layout]
    """How each array lay in memory when the workload returned it."""
    is_native: bool
    """Whether the workload gave the back end's arrays, and not numpy's."""
    shares_memory: bool
    """Whether some of the workload's arrays were views of the same memory."""
    purpose: str = ""
    """The words that start the reason if this trial fails."""
    exact: bool = False
    is_extra: bool = False
    """Whether the trial is only checked and never timed."""
    varied: Sequence[str] = ()
    """The inputs whose signs or scale are not the author's."""
    requiring_grad: Sequence[str] = ()

    @property
    def given(self) -> ReferenceInputs:
        backend = self.reference.backend
        return ReferenceInputs(backend, self.inputs, self.is_native, self.requiring_grad)

    @functools.cached_property
    def derived_answers(self) -> dict[object, ReferenceAnswer]:
        """The answers with the reference's own error, which are made only when one is needed."""
        return {}

    @functools.cached_property
    def arrays(self) -> dict[str, Values]:
        return {name: v for name, v in self.inputs.items() if isinstance(v, Values)}

    @functools.cached_property
    def answers(self) -> dict[str, Values]:
        return self.reference.answers(self.given)

    @functools.cached_property
    def cpu_sample(self) -> Sample:
        """The CPU's answers. Where the device made `answers`, they may cover only a part."""
        if self.reference.runs_on_device:
            return self.reference.sample(self.given)
        return {name: (..., values.host) for name, values in self.answers.items()}


class Trials:
    """The source of a case's trials, from one seed."""

    def __init__(
        self, workload: Workload, backend: Backend, checks: DeviceChecks | None, seed: int
    ) -> None:
        self._workload, self._backend, self._checks = workload, backend, checks
        self.reference = Reference(workload, backend, on_device=bool(checks and checks.has_fp64))
        self._source = self.reference.device_trials or workload
        self._rng = np.random.default_rng(seed)
        self._per_call_rng = np.random.default_rng([seed, 1])
        """Apart from `_rng`, so that the seed alone decides the other trials."""
        self._halvings = 0
        self.repeating = False
        """Whether `inputs` ignores its generator."""
        self.has_custom_trials = False
        """Whether `untimed` has found that the workload overrides `trials`."""
        self.needs_cpu_answer = True
        """Whether a first output is held against the CPU's answer, before the device's counts."""

    def draw(self) -> Trial:
        return self._trial(self._source.inputs(self._rng), "")

    def draw_for_one_call(self) -> Trial:
        """Draw inputs that will be timed only once."""
        return self._trial(self._source.inputs(self._per_call_rng), "")

    def after(self, last: Trial) -> Trial:
        """Draw new inputs, and note whether they equal the last."""
        trial = self.draw()
        if trial.inputs.keys() == last.inputs.keys() and not last.purpose:
            self.repeating = all(self._same(v, last.inputs[n]) for n, v in trial.inputs.items())
        return trial

    def unseen(self) -> Trial:
        """Return inputs that the workload has never had, even if `inputs` always gives the same."""
        if not self.repeating:
            return self.draw()
        self._halvings += 1  # a power of two changes no rounding, order or structure
        halve = lambda values: values * 2.0**-self._halvings  # noqa: E731
        return self.derived(self.draw(), halve, "on halved inputs, ")

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        """Yield inputs on which the faults of a long sum stand clear of its rounding."""
        custom = self._source.trials(self._rng)
        if custom is not None:
            self.has_custom_trials = True
            for inputs in custom:
                trial = self._trial(inputs, "on the workload's own trial, ")
                trial.is_extra = True
                trial.exact = self._workload.trials_are_exact() or _is_exact(trial)
                yield trial
        elif self._workload.terms() > SHORT_SUM:
            whole = self.derived(drawn, _small_integers, "")
            whole.exact = True
            # Rounding must not be what brings NaN in: 0/0 is no input that the workload declared.
            if _is_exact(whole) and (_has_finite_answers(whole) or not _has_finite_answers(drawn)):
                yield whole
            if any(stored_bytes(layout.dtype) > 2 for layout in drawn.layouts.values()):
                yield self.derived(drawn, rounding_down, ROUNDING_DOWN)

    def edges(self) -> Iterator[Trial]:
        """Yield the workload's unusual inputs."""
        for holding, inputs in self._workload.edge_trials(self._rng):
            yield replace(self._trial(inputs, f"on inputs with {holding}, "), is_extra=True)

    def varied(self, drawn: Trial) -> Iterator[Trial]:
        """Yield other signs and scales of the plain floating inputs, where they have an answer."""
        names = [
            name
            for name, values in drawn.arrays.items()
            if values.layout.dtype.kind == "f"
            and stored_bytes(values.layout.dtype) > 1
            and not variations.is_structured(values.workable)
        ]
        # A GPU's library may answer an argument outside its domain by ending the whole context.
        can_guard = self._backend.does_arithmetic and self.reference.runs_on_device
        reference = Reference(self._workload, self._backend, on_device=can_guard, is_wary=True)
        wary = replace(drawn, reference=reference, varied=names)
        for variation in (variations.MIXED, variations.NEGATED_AND_SMALL) if names else ():
            choices = (self.derived(wary, v.applied, v.purpose) for v in variation.choices)
            if trial := next((choice for choice in choices if _has_answer(choice, drawn)), None):
                yield trial

    def other_draws(self, name: str, want: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Yield an output of the reference on enough other inputs to show its usual size."""
        for _ in range(min(16, accuracy.FEW_ELEMENTS // max(1, int(np.isfinite(want).sum())))):
            yield self.draw().answers[name].host

    def nearby_answers(self, trial: Trial) -> dict[str, Values]:
        """Return the reference's outputs after a random change in the inputs' last bit."""
        rng = np.random.default_rng()

        def nudged(values: NDArray[Any]) -> NDArray[Any]:
            factors = 1 + float_limits(values.dtype).eps * rng.choice([-1, 1], values.shape)
            return np.asarray(values * factors, values.dtype)

        hosts = ((name, trial.arrays[name].host) for name in trial.varied or trial.arrays)
        given = trial.given.replacing({n: nudged(v) for n, v in hosts if v.dtype.kind == "f"})
        with warnings.catch_warnings(action="ignore"):
            return trial.reference.answers(given)

    def _trial(self, inputs: Any, purpose: str) -> Trial:
        if not isinstance(inputs, Mapping):
            raise TypeError("`inputs` must return a dict of arrays, by name")
        backend = self._backend
        hosted = {name: v for name, v in inputs.items() if isinstance(v, np.ndarray)}
        if backend.has_narrow_floats:
            hosted = {name: as_held(array) for name, array in hosted.items()}
        native = {n: v for n, v in inputs.items() if n not in hosted and backend.takes(v)}
        if native:
            backend.wait()
        # Copies, so that the workload keeps no way to reach what its buffers are compared with.
        arrays, on_device = hosted | native, bool(self._checks)
        copies = {n: Values.copy_of(backend, v, on_device=on_device) for n, v in arrays.items()}
        layouts = {n: Layout.from_array(v) for n, v in hosted.items()}
        layouts |= {name: backend.layout_of(array) for name, array in native.items()}
        pairs = itertools.combinations(hosted.values(), 2)
        shared = any(itertools.starmap(np.may_share_memory, pairs))
        trial = Trial(self.reference, {**inputs, **copies}, layouts, bool(native), shared, purpose)
        trial.requiring_grad = [n for n, v in native.items() if getattr(v, "requires_grad", False)]
        return trial

    def derived(self, trial: Trial, change: Callable[[Any], Any], purpose: str) -> Trial:
        """Return a trial with its floating inputs changed, or only those that are `varied`."""
        inputs = dict(trial.given.changed(change, trial.varied).values)
        return replace(trial, inputs=inputs, purpose=purpose, is_extra=True)

    def _same(self, left: Any, right: Any) -> bool:
        if not isinstance(left, Values):
            return bool(left == right)
        if self._checks and left.is_on_device and right.is_on_device:
            return self._checks.checksum(left.device) == self._checks.checksum(right.device)
        return same_bits(left.host, right.host)


def _small_integers(values: Any) -> Any:
    """Round to the integers −2 to 2, so that one dropped product is an error of at least 1.

    Signs, zeros, symmetry and order are kept.
    """
    return (values * (2.4 / (_largest(values) or 1))).round()


def _largest(values: Any) -> float:
    """Return the largest finite magnitude."""
    library, sizes = library_of(values), abs(values)
    if not math.isfinite(largest := float(sizes.max())):
        return float(library.where(library.isfinite(sizes), sizes, 0).max())
    return largest


def _has_answer(varied: Trial, drawn: Trial) -> bool:
    """Tell whether the reference runs on `varied`, and overflows no more often than on `drawn`."""
    limit = min(1 / float_limits(varied.layouts[name].dtype).tiny for name in varied.varied)

    def overflows(trial: Trial) -> int:
        floating = (v.workable for v in trial.answers.values() if v.layout.dtype.kind in "fc")
        return sum(int((~(abs(values) < limit)).sum()) for values in floating)

    def forms(trial: Trial) -> list[tuple[tuple[int, ...], str]]:
        return [(v.layout.shape, v.layout.dtype.kind) for v in trial.answers.values()]

    try:
        with warnings.catch_warnings(action="ignore"):
            count = overflows(varied)
            return forms(varied) == forms(drawn) and (not count or count <= overflows(drawn))
    except Exception:
        return False


def _has_finite_answers(trial: Trial) -> bool:
    answers = (answer.workable for answer in trial.answers.values())
    return all(library_of(answer).isfinite(answer).all() for answer in answers)


def _is_exact(trial: Trial) -> bool:
    """Tell whether inputs and answers are whole numbers that any order of summation keeps."""
    floats = [values for values in trial.arrays.values() if values.layout.dtype.kind == "f"]
    if not floats or not all(_holds_whole_numbers(values, math.inf) for values in floats):
        return False
    try:
        with np.errstate(all="ignore"):
            answers = trial.answers.values()
    except (ArithmeticError, ValueError):  # such as a matrix that the rounding made singular
        return False
    limit = min(0.5 / float_limits(values.layout.dtype).eps for values in floats)
    return all(v.layout.dtype.kind == "f" and _holds_whole_numbers(v, limit) for v in answers)


def _holds_whole_numbers(values: Values, limit: float) -> bool:
    if not values.layout.size:
        return True
    array = as_fp64(values.workable) if stored_bytes(values.layout.dtype) == 1 else values.workable
    return is_whole_numbers(array) and _largest(array) < limit
