"""How much error a workload's outputs are allowed.

An output passes at once within the least bound, which follows from its type. Otherwise the
reference's own error may widen that bound. A `tolerance` replaces both.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from provenbench.model.errors import suggest
from provenbench.model.precisions import PRECISIONS, coarsest
from provenbench.model.workload import Workload, Wrong
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.accuracy import Rule
from provenbench.worker.gate.answers import InputPrecisions, Unstable, type_at
from provenbench.worker.gate.expected import Expected
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.functions import Function
from provenbench.worker.gate.reference_answers import NoOwnError, ReferenceAnswer
from provenbench.worker.gate.references import Reference, is_shipped
from provenbench.worker.gate.trials import Trial

# Trials of other signs and scales look for a wrong formula. Their bound is wider, since a sum that
# cancels errs more than the workload's author allowed for.
_VARIED_SLACK, _LOOSEST_VARIED_BOUND = 32, 0.05
_MOVEMENTS = 8


class Allowance:
    def __init__(self, workload: Workload, fixture: Fixture) -> None:
        self._workload, self._fixture = workload, fixture
        self._dtypes = {name: layout.dtype for name, layout in fixture.outputs.layouts.items()}
        self._declared = workload.allowed_precision()
        if self._declared not in (None, *PRECISIONS):
            hint = suggest(str(self._declared), PRECISIONS)
            raise ValueError(f"no such precision `{self._declared}`; {hint}")
        self._stated = workload.tolerance()
        for name in self._stated if isinstance(self._stated, Mapping) else ():
            if name not in self._dtypes:
                hint = suggest(str(name), self._dtypes)
                raise ValueError(f"`tolerance`: no such output `{name}`; {hint}")
        self._widened: dict[str, float] = {}
        self._notes: dict[str, None] = {}
        self._uses_tf32 = False
        self._decided: Trial | None = None
        """The latest trial on which the reference's own error has confirmed a fault."""

    @property
    def bounds(self) -> dict[str, float]:
        """The largest relative error that was allowed in each output; 0 means an exact match."""
        return {n: max(self._least(n), self._widened.get(n, 0)) for n in self._dtypes}

    @property
    def notes(self) -> list[str]:
        notes = [f"it is allowed the error of {self._declared}"] if self._declared else []
        if self._uses_tf32:
            notes.append("its error is that of TF32, which the library uses for the reference too")
        if isinstance(self._workload, Function):
            notes += self._workload.reference_notes()
        return [*notes, *self._notes]

    def note_returned(self, name: str, dtype: np.dtype[Any]) -> None:
        """Let an output's bound follow the type that it was returned in, unless one is declared."""
        outputs = self._fixture.outputs
        if self._dtypes[name].kind in "fc" and name not in outputs.declared:
            self._dtypes[name] = type_at(outputs.precisions.of_output(dtype))

    def rule(self, name: str, trial: Trial) -> Rule:
        """Return the test by the least bound."""
        bound, is_strict = self._least(name), self._tolerance(name) is None
        is_exact = trial.exact and (
            self._workload.trials_are_exact() or (is_strict and not self._declared)
        )
        if trial.varied:
            bound, is_strict = max(bound, min(_VARIED_SLACK * bound, _LOOSEST_VARIED_BOUND)), False
        return Rule(bound, self._dtypes[name], is_strict, is_exact)

    def can_widen(self, name: str, rule: Rule) -> bool:
        """Tell whether the reference's own error counts. A shipped workload derives its bound."""
        is_stated = self._tolerance(name) is not None and rule.dtype.kind in "fc"
        return not (is_stated or rule.exact or is_shipped(self._workload.reference))

    def share(self, name: str, trial: Trial, got: Any) -> float | None:
        """Return an output's error over the bound from the reference's own error, if it passes."""
        with contextlib.suppress(Wrong, Unstable, NoOwnError):
            return self._checked(name, trial, got, self._answer(trial))
        return None

    def excuse(self, name: str, trial: Trial, got: Any, fault: Wrong) -> float:
        """Return the error of an output that missed the least bound for a `fault`, or raise."""
        try:
            answer = self._answer(trial)
            try:
                return self._checked(name, trial, got, answer)
            except Wrong as wrong:
                is_wider = answer.bound(name, self._declared).worst > self._least(name)
                reason = wrong if is_wider or not answer.expected[name].is_floating else fault
                advice = answer.advice(name, got, self._declared, strict=not trial.is_extra)
                self._decided = trial
                raise Wrong(f"{reason}{advice}") from None
        except NoOwnError:
            raise fault from None
        except Unstable as unstable:
            why = f"the reference is too unstable to judge by: {unstable}"
            raise Unstable(f"{why}. By the least bound, {fault}") from None

    def is_well_conditioned(self, trial: Trial) -> bool:
        """Tell whether a change in the inputs' last bit keeps the answer well within its bounds."""
        try:
            for name, nearby in self._fixture.trials.nearby_answers(trial).items():
                rule, want = self.rule(name, trial), trial.answers[name].host
                accuracy.judge(name, nearby.host, want, bound=rule.bound / 4, strict=rule.strict)
        except Exception:
            return False
        return True

    def is_excused_by_conditioning(self, name: str, trial: Trial, got: Any) -> bool:
        """Tell whether the inputs' last bit moves an output about as far as `got` is off.

        This stands in for the reference's own error, on varied inputs where that is not used.
        """
        if self._decided is trial:
            return False
        try:
            nearby = self._fixture.trials.nearby_answers(trial)[name].host
        except Exception:
            return True
        with np.errstate(all="ignore"):
            expected = Expected(np.atleast_1d(trial.answers[name].host), np.finfo(float).tiny)
            moved, off = (expected.worst_error(np.atleast_1d(array)) for array in (nearby, got))
        return moved > self.rule(name, trial).bound / 4 and min(off, 1) <= _MOVEMENTS * moved

    def confirm_device(self, name: str, trial: Trial, fault: Wrong) -> None:
        """Raise `fault` unless the device's answer in FP64 passes a check that the CPU alone makes.

        Only then may the reference's own error on that device widen a bound.
        """
        of_device, (_, of_cpu) = trial.answers[name].host, trial.cpu_sample[name]
        with contextlib.suppress(Wrong):
            accuracy.judge(name, of_device, of_cpu, bound=self._least(name), strict=False)
            return
        try:  # they may differ by ties, or where the answer is only rounding noise
            self._answer(trial, on_cpu=True).check(name, of_device, None, strict=False)
        except (Wrong, Unstable, NoOwnError):
            raise fault from None

    def _checked(self, name: str, trial: Trial, got: Any, answer: ReferenceAnswer) -> float:
        if not trial.is_extra and answer.expected[name].non_finite == answer.expected[name].size:
            raise NoOwnError
        precision = self._declared or ("tf32" if self._uses_tf32 else None)
        try:
            found = answer.check(name, got, precision, strict=not trial.is_extra)
        except Wrong:
            if precision or not answer.reference_uses_tf32(name):
                raise
            found = answer.check(name, got, precision := "tf32", strict=not trial.is_extra)
            self._uses_tf32 = True
        if not trial.is_extra:
            self._widened[name] = max(found.bound, self._widened.get(name, 0))
            self._notes |= dict.fromkeys(answer.notes_on(name, precision))
        return found.share

    def _answer(self, trial: Trial, *, on_cpu: bool = False) -> ReferenceAnswer:
        """Return a trial's answer, which the functions that return the same types share."""
        types = {name: self._type(name) for name in self._dtypes}
        key = *types.values(), on_cpu
        if key not in trial.derived_answers:
            reference = trial.reference
            if on_cpu:
                reference = Reference(self._workload, self._fixture.backend, on_device=False)
            exact = reference.answers_throughout(trial.given)
            exact = exact or (reference.answers(trial.given) if on_cpu else trial.answers)
            answer = trial.derived_answers[key] = ReferenceAnswer(
                reference,
                trial.given,
                {name: v.host if on_cpu else v.workable for name, v in exact.items()},
                types,
                self._fixture.outputs.precisions,
                terms=self._workload.terms(),
                are_gradients=isinstance(self._workload, Function) and self._workload.is_backward,
            )
            for name, expected in answer.expected.items():
                if expected.is_floating and expected.size < accuracy.FEW_ELEMENTS:
                    draws = self._fixture.trials.other_draws(name, trial.answers[name].host)
                    usual = accuracy.usual_size(trial.answers[name].host, draws)
                    expected.rms = max(expected.rms, usual)
        return trial.derived_answers[key]

    def _type(self, name: str) -> str:
        dtype = self._dtypes[name]
        if dtype.kind in "fc":
            return InputPrecisions("fp64", "bf16").of_output(dtype)
        return self._fixture.outputs.precisions.coarsest

    def _tolerance(self, name: str) -> float | None:
        return self._stated.get(name) if isinstance(self._stated, Mapping) else self._stated

    def _least(self, name: str) -> float:
        dtype = self._dtypes[name]
        if self._declared and dtype.kind in "fc":
            dtype = type_at(coarsest(self._declared, self._type(name)))
        return accuracy.bound_for(dtype, self._tolerance(name), self._workload.terms())
