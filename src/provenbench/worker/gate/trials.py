"""The inputs that a case is tried on, and the reference's answers to them."""

import functools
import itertools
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
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.layouts import Layout, as_held, float_limits, stored_bytes
from provenbench.worker.gate.references import Reference, Sample, Values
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

    @functools.cached_property
    def arrays(self) -> dict[str, Values]:
        return {name: v for name, v in self.inputs.items() if isinstance(v, Values)}

    @functools.cached_property
    def answers(self) -> dict[str, Values]:
        return self.reference.answers(self.inputs, native=self.is_native)

    @functools.cached_property
    def cpu_sample(self) -> Sample:
        """The CPU's answers. Where the device made `answers`, they may cover only a part."""
        if self.reference.runs_on_device:
            return self.reference.sample(self.inputs, native=self.is_native)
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
        halve = lambda values: np.ldexp(values, -self._halvings)  # noqa: E731
        return self.derived(self.draw(), halve, "on halved inputs, ")

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        """Yield inputs on which the faults of a long sum stand clear of its rounding."""
        custom = self._source.trials(self._rng)
        if custom is not None:
            self.has_custom_trials = True
            for inputs in custom:
                trial = self._trial(inputs, "on the workload's own trial, ")
                trial.is_extra = True
                trial.exact = self._workload.trials_are_exact() or (
                    self._workload.tolerance() is None and _is_exact(trial)
                )
                yield trial
        elif self._workload.terms() > SHORT_SUM:
            whole = self.derived(drawn, _small_integers, "")
            whole.exact = self._workload.tolerance() is None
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
            and values.layout.size
            and not variations.is_structured(variations.corner_of(values.host), values.layout.size)
        ]
        # A GPU's library may answer an argument outside its domain by ending the whole context.
        reference = Reference(self._workload, self._backend, on_device=False)
        on_cpu = replace(drawn, reference=reference, varied=names)
        for variation in (variations.MIXED, variations.NEGATED_AND_SMALL) if names else ():
            choices = (self.derived(on_cpu, v.applied, v.purpose) for v in variation.choices)
            if trial := next((choice for choice in choices if _has_answer(choice, drawn)), None):
                yield trial

    def is_well_conditioned(self, trial: Trial, rules: Mapping[str, accuracy.Rule]) -> bool:
        """Tell whether a random change in the inputs' last bit keeps the answer well in bounds."""
        rng = np.random.default_rng()

        def nudged(values: NDArray[Any]) -> Any:
            eps = float_limits(values.dtype).eps
            return values * (1 + eps * rng.choice([-1, 1], values.shape))

        try:
            with warnings.catch_warnings(action="ignore"):
                for name, nearby in self.derived(trial, nudged, "").answers.items():
                    rule, want = rules[name], trial.answers[name].host
                    bound, strict = rule.bound / 4, rule.strict
                    accuracy.judge(name, nearby.host, want, bound=bound, strict=strict)
        except Exception:
            return False
        return True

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
        return Trial(self.reference, {**inputs, **copies}, layouts, bool(native), shared, purpose)

    def derived(
        self, trial: Trial, change: Callable[[NDArray[Any]], NDArray[Any]], purpose: str
    ) -> Trial:
        """Return a trial with its floating inputs changed, or only those that are `varied`."""
        inputs = dict(trial.inputs)
        for name in trial.varied or trial.arrays:
            values = trial.arrays[name]
            if values.layout.dtype.kind == "f" and values.layout.size:
                changed = np.empty_like(values.host)
                changed[...] = change(values.host)
                inputs[name] = Values(self._backend, changed)
        return replace(trial, inputs=inputs, purpose=purpose, is_extra=True)

    def _same(self, left: Any, right: Any) -> bool:
        if not isinstance(left, Values):
            return bool(left == right)
        if self._checks and left.is_on_device and right.is_on_device:
            return self._checks.checksum(left.device) == self._checks.checksum(right.device)
        return same_bits(left.host, right.host)


def _small_integers(values: NDArray[Any]) -> NDArray[Any]:
    """Round to the integers −2 to 2, so that one dropped product is an error of at least 1.

    Signs, zeros, symmetry and order are kept.
    """
    return np.asarray(np.rint(values * (2.4 / (_largest(values) or 1))), values.dtype)


def _largest(values: NDArray[Any]) -> Any:
    """Return the largest finite magnitude."""
    sizes = np.abs(values)
    largest = sizes.max()
    return largest if np.isfinite(largest) else sizes[np.isfinite(sizes)].max(initial=0)


def _has_answer(varied: Trial, drawn: Trial) -> bool:
    """Tell whether the reference runs on `varied`, and overflows no more often than on `drawn`."""
    limit = min(1 / float_limits(varied.layouts[name].dtype).tiny for name in varied.varied)

    def overflows(trial: Trial) -> int:
        return sum(int(np.count_nonzero(~(abs(v.host) < limit))) for v in trial.answers.values())

    def forms(trial: Trial) -> list[tuple[tuple[int, ...], str]]:
        return [(v.layout.shape, v.layout.dtype.kind) for v in trial.answers.values()]

    try:
        with warnings.catch_warnings(action="ignore"):
            count = overflows(varied)
            return forms(varied) == forms(drawn) and (not count or count <= overflows(drawn))
    except Exception:
        return False


def _has_finite_answers(trial: Trial) -> bool:
    return all(np.isfinite(answer.host).all() for answer in trial.answers.values())


def _is_exact(trial: Trial) -> bool:
    """Tell whether inputs and answers are whole numbers that any order of summation keeps."""
    floats = [v.host for v in trial.arrays.values() if v.layout.dtype.kind == "f"]
    if not floats or not all(map(is_whole_numbers, floats)):
        return False
    try:
        with np.errstate(all="ignore"):
            answers = [values.host for values in trial.answers.values()]
    except (ArithmeticError, ValueError):  # such as a matrix that the rounding made singular
        return False
    limit = min(0.5 / float_limits(v.dtype).eps for v in floats)
    return all(v.dtype.kind == "f" and _largest(v) < limit and is_whole_numbers(v) for v in answers)
