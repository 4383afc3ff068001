"""Tries a workload on other signs and scales than its author's, as far as that is sound."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Wrong
from provenbench.worker.gate import accuracy, formats, variations
from provenbench.worker.gate.trials import Trial, Trials

if TYPE_CHECKING:
    from provenbench.worker.gate.calls import Gate

_SLACK = 32
"""These trials look for a wrong formula. A sum that cancels errs more than its author allowed."""
_LOOSEST = 0.05
_WAY_OUT = "If it is meant only for inputs like its own, see `varies_inputs`"


def loosened(bound: float) -> float:
    return max(bound, min(_SLACK * bound, _LOOSEST))


def trials_from(trials: Trials, drawn: Trial) -> Iterator[Trial]:
    """Yield variations of the plain floating inputs, on which the reference still has an answer."""
    names = [
        name
        for name, values in drawn.arrays.items()
        if values.layout.dtype.kind == "f"
        and formats.stored_bytes(values.layout.dtype) > 1
        and values.layout.size
        and not variations.is_structured(variations.corner_of(values.host), values.layout.size)
    ]
    # A GPU's library may answer an argument outside its domain by ending the whole context.
    on_cpu = dataclasses.replace(drawn, reference=trials.reference.on_cpu(), varied=names)
    for variation in (variations.MIXED, variations.NEGATED_AND_SMALL) if names else ():
        derived = (trials.derived(on_cpu, own.applied, own.purpose) for own in variation.choices)
        if trial := next((own for own in derived if _has_answer(own, drawn)), None):
            yield trial


def check(gate: "Gate", trials: Trials) -> None:
    """Call the workload on the varied trial that is loaded, and raise Wrong for a wrong answer."""
    try:
        with warnings.catch_warnings(action="ignore"):
            gate.call()
    except Wrong:
        raise
    except Exception:
        return  # it refuses these inputs, which is no wrong answer
    try:
        gate.check_outputs()
    except Wrong as wrong:
        gate.check_inputs()
        if _is_well_conditioned(trials, gate.trial, gate.bounds):
            raise Wrong(f"{wrong}. {_WAY_OUT}") from None


def _has_answer(trial: Trial, drawn: Trial) -> bool:
    """Tell whether the reference runs, and leaves the inputs' range no more than it did."""
    limit = min(1 / formats.limits_of(trial.layouts[name].dtype).tiny for name in trial.varied)

    def beyond(one: Trial) -> int:
        return sum(int(np.count_nonzero(~(abs(v.host) < limit))) for v in one.answers.values())

    def forms(one: Trial) -> list[tuple[tuple[int, ...], str]]:
        return [(v.layout.shape, v.layout.dtype.kind) for v in one.answers.values()]

    try:
        with warnings.catch_warnings(action="ignore"):
            return forms(trial) == forms(drawn) and (not (n := beyond(trial)) or n <= beyond(drawn))
    except Exception:
        return False


def _is_well_conditioned(trials: Trials, trial: Trial, bounds: dict[str, float]) -> bool:
    """Tell whether a change in the inputs' last bit leaves the answer well within its bound."""
    rng = np.random.default_rng()

    def nudged(values: NDArray[Any]) -> Any:
        return values * (
            1 + formats.limits_of(values.dtype).eps * rng.choice([-1, 1], values.shape)
        )

    try:
        with warnings.catch_warnings(action="ignore"):
            for name, near in trials.derived(trial, nudged, "").answers.items():
                want, bound = trial.answers[name].host, loosened(bounds[name]) / 4
                accuracy.judge(name, near.host, want, bound=bound, strict=False)
    except Exception:
        return False
    return True
