"""A problem's trials: its own inputs with fresh weights, and other signs and scales."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.precisions import coarsest, finest, is_half_precision
from provenbench.model.workload import Skip, Workload
from provenbench.worker.backends import Backend
from provenbench.worker.failures import is_out_of_memory
from provenbench.worker.gate import variations
from provenbench.worker.gate.answers import InputPrecisions, Unstable
from provenbench.worker.gate.arrays import change_in_place
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.layouts import Layout, dtype_of
from provenbench.worker.gate.references import Values
from provenbench.worker.gate.trials import Trial, Trials
from provenbench.worker.gate.variations import Variation
from provenbench.worker.judging.answers import ModelAnswer
from provenbench.worker.judging.formats import Arguments
from provenbench.worker.judging.problems import LoadedProblem
from provenbench.worker.pytorch.precisions import is_castable

_BEFORE_TIMING = variations.NEGATED_AND_SMALL, Variation(128, mixes_signs=True)
"""A factor of 128 makes `exp` overflow, and passes the usual limits of a clamp."""
_ENOUGH_RANGES = 8


@dataclasses.dataclass
class ModelTrial(Trial):
    weights: int = 0
    """The seed of the model's weights."""
    nesting: Any = None
    is_quick: bool = False
    """Whether it is one of the many trials of a short call, whose answer needs only one thread."""
    answer: ModelAnswer | None = None

    @property
    def arguments(self) -> Arguments:
        values = {n: v.device if isinstance(v, Values) else v for n, v in self.inputs.items()}
        return Arguments(values, self.nesting)


class ModelTrials(Trials):
    """Keeps the answer of one trial at a time, since each may take a good part of the device.

    If it `keeps` them all, later candidates get the same trials, and the reference need not run.
    """

    def __init__(
        self,
        problem: LoadedProblem,
        backend: Backend,
        checks: DeviceChecks | None,
        seed: int,
        make_room: Callable[[], None],
    ) -> None:
        """`make_room` is called before an answer is computed."""
        super().__init__(Workload(), backend, checks, seed)
        self.reference.runs_on_device = not backend.on_host
        self._problem, self._make_room = problem, make_room
        self._answered: ModelTrial | None = None
        self.keeps = self.is_small = False
        self._kept: dict[object, ModelTrial | None] = {}
        self._blocks = 0
        self._weights = self._seed()
        self.weakness = Weakness()
        self.bounds: dict[str, float] = {}
        """The bounds of the latest trial on the problem's own inputs."""
        self.notes: list[str] = []

    def draw(self, seed: int | None = None) -> ModelTrial:
        """Return new inputs, for the latest weights."""
        arguments = self._problem.arguments(self._seed() if seed is None else seed)
        inputs, layouts = dict(arguments.values), {}
        for name, tensor in arguments.tensors.items():
            layout = self._backend.layout_of(tensor)
            inputs[name] = values = Values(self._backend, tensor.clone())
            layouts[name] = values.layout if layout.may_overlap else layout
        trial = ModelTrial(self.reference, inputs, layouts, is_native=True, shares_memory=False)
        return dataclasses.replace(trial, weights=self._weights, nesting=arguments.nesting)

    def draw_for_one_call(self) -> Trial:
        """Draw inputs that have an answer. Among so many draws, a rare one may have none."""
        for attempts_left in reversed(range(5)):
            trial = self.draw(int(self._per_call_rng.integers(2**32)))
            trial.is_quick = True
            try:
                self.answer(trial)
                break
            except Skip:
                if not attempts_left:
                    raise
        return trial

    def begin(self, first: ModelTrial) -> None:
        """Start again from the first trial, for some new candidates."""
        self._weights, self._blocks = first.weights, 0

    def after(self, last: Trial) -> Trial:
        def new() -> ModelTrial:
            self._weights = self._seed()
            trial = super(ModelTrials, self).after(last)
            assert isinstance(trial, ModelTrial)
            self.answer(trial)
            return trial

        self._blocks += 1
        trial = self._kept_or(self._blocks, new)
        assert trial
        return trial

    def unseen(self) -> Trial:
        self._release()
        return super().unseen()

    def derived(self, trial: Trial, change: Callable[[Any], Any], purpose: str) -> ModelTrial:
        """Change the floating inputs of a trial that was just drawn."""
        assert isinstance(trial, ModelTrial)
        for values in trial.arrays.values():
            change_in_place(values.device, change)
        return dataclasses.replace(trial, purpose=purpose, is_extra=True)

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        def with_new_weights(variation: Variation) -> ModelTrial | None:
            self._weights = self._seed()
            return self._varied(variation)

        makers = {v: functools.partial(with_new_weights, v) for v in _BEFORE_TIMING}
        yield from filter(None, itertools.starmap(self._kept_or, makers.items()))
        if not is_half_precision(self.inputs.coarsest):
            change, purpose = variations.rounding_down, variations.ROUNDING_DOWN
            make = functools.partial(self._derived_if_sound, change, purpose, structured=True)
            yield from filter(None, [self._kept_or(purpose, make)])

    def last(self) -> Iterator[Trial]:
        """Yield new inputs for the very models that were timed, which may have kept answers."""
        trial = self._varied(variations.MIXED) or self.unseen()
        self.answer(trial)
        yield trial

    def answer(self, trial: Trial) -> ModelAnswer:
        """Return the right answer, or raise Skip if the problem has none for this trial."""
        assert isinstance(trial, ModelTrial)
        if trial.answer:
            return trial.answer
        self._release()
        self._make_room()
        try:
            given = self._problem, trial.arguments, trial.weights, self.types, self.inputs
            answer = ModelAnswer(*given, is_quick=trial.is_quick or self.is_small)
        except Unstable as unstable:
            raise Skip(f"the problem cannot be judged: {unstable}") from None
        for name, expected in answer.expected.items():
            if expected.size and expected.non_finite == expected.size:
                raise Skip(f"the problem cannot be judged: its `{name}` has no finite value")
        non_finite = sum(expected.non_finite for expected in answer.expected.values())
        shapes = [expected.shape for expected in answer.expected.values()]
        if not self.bounds:
            self._shapes, self._non_finite = shapes, non_finite
        if shapes != self._shapes or (trial.is_extra and non_finite > 2 * self._non_finite):
            raise Skip("the problem cannot be judged: its outputs' shapes depend on the values")
        if not trial.is_extra:
            self.bounds = {name: bound.worst for name, bound in answer.bounds.items()}
            self.notes = [n for name in self.bounds for n in answer.notes_on(name, answer.declared)]
        if not trial.is_quick:
            self.weakness.add(answer, is_extra=trial.is_extra)
        trial.answer, self._answered = answer, None if self.keeps else trial
        return answer

    def settle_precisions(self, first: ModelTrial, outputs: Mapping[str, Layout]) -> None:
        """Find the precision of each output's type, within those of the inputs and weights."""
        dtypes = [values.layout.dtype for values in first.arrays.values()]
        dtypes += [dtype_of(weight.dtype) for weight in self._problem.model(0).parameters()]
        self.inputs = InputPrecisions.among(dtypes)
        self.types = {name: self.inputs.of_output(layout.dtype) for name, layout in outputs.items()}
        of_data, declared = finest(*self.types.values()), self._problem.task["precision"]
        if declared and coarsest(declared, of_data) != declared:
            raise Skip(f"the problem's data is {of_data}, so no answer can be held to {declared}")

    def _release(self) -> None:
        if self._answered:
            self._answered.answer, self._answered = None, None

    def _kept_or(self, key: object, make: Callable[[], ModelTrial | None]) -> ModelTrial | None:
        """Return the trial that an earlier order had in this place, or else a new one."""
        self._release()
        trial = self._kept[key] if key in self._kept else make()
        if self.keeps:
            self._kept[key] = trial
        self._weights = trial.weights if trial else self._weights
        return trial

    def _varied(self, variation: Variation) -> ModelTrial | None:
        choices = variation.choices if self._problem.task["varies_inputs"] else ()
        return next(
            filter(None, (self._derived_if_sound(c.applied, c.purpose) for c in choices)), None
        )

    def _derived_if_sound(
        self, change: Callable[[Any], Any], purpose: str, *, structured: bool = False
    ) -> ModelTrial | None:
        """Return new inputs with a change, unless the problem has no meaningful answer to them."""
        self._release()
        trial = dataclasses.replace(self.draw(), purpose=purpose, is_extra=True)
        tensors = [v.device for v in trial.arrays.values() if is_castable(v.device.dtype)]
        chosen = [t for t in tensors if structured or not variations.is_structured(t)]
        for tensor in chosen:
            change_in_place(tensor, change)
        try:
            return trial if chosen and self.answer(trial) else None
        except Exception as error:
            if is_out_of_memory(error):
                raise
        return None

    def _seed(self) -> int:
        return int(self._rng.integers(2**32))


class Weakness:
    """Finds a problem whose answer hardly depends on its inputs and weights."""

    def __init__(self) -> None:
        self._ranges: list[tuple[NDArray[Any], NDArray[Any], bool]] = []
        """For each trial, the lowest and highest values that pass, and whether it is extra."""

    def add(self, answer: ModelAnswer, *, is_extra: bool) -> None:
        if len(self._ranges) < _ENOUGH_RANGES:
            ranges = (answer.expected[name].allowed(b) for name, b in answer.bounds.items())
            low, high = map(np.concatenate, zip(*ranges, strict=True))
            self._ranges.append((low, high, is_extra))

    @property
    def notes(self) -> list[str]:
        if self._constant_passes(with_extra=True):
            return ["the problem is weak: a constant passes it, on every input that was tried"]
        if self._constant_passes(with_extra=False):
            return ["the problem is weak: a constant passes on its own inputs, which are timed"]
        return []

    def _constant_passes(self, *, with_extra: bool) -> bool:
        ranges = [(low, high) for low, high, is_extra in self._ranges if with_extra or not is_extra]
        if len(ranges) < 2:
            return False
        lows, highs = map(np.stack, zip(*ranges, strict=True))
        return bool((lows.max(0) <= highs.min(0)).all())
