"""A problem's trials: its own inputs with fresh weights, and other signs and scales."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from provenbench.model.judging import PRECISIONS
from provenbench.model.workload import Skip, Workload
from provenbench.worker.backends import Backend
from provenbench.worker.failures import is_out_of_memory
from provenbench.worker.gate import variations
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.references import Values
from provenbench.worker.gate.trials import Trial, Trials
from provenbench.worker.gate.variations import Variation
from provenbench.worker.judging.answers import Bound, ModelAnswer, Precisions
from provenbench.worker.judging.precisions import TORCH_TYPES, change_in_place
from provenbench.worker.judging.problems import Arguments, LoadedProblem

_BEFORE_TIMING = variations.NEGATED_AND_SMALL, Variation(128, mixes_signs=True)
"""A factor of 128 makes `exp` overflow, and passes the usual limits of a clamp."""


@dataclasses.dataclass
class ModelTrial(Trial):
    weights: int = 0
    """The seed of the model's weights."""
    nesting: Any = None
    is_quick: bool = False
    """Whether it is one of the many trials of a short call, whose answer needs only one thread."""

    @property
    def arguments(self) -> Arguments:
        values = {n: v.device if isinstance(v, Values) else v for n, v in self.inputs.items()}
        return Arguments(values, self.nesting)


class ModelTrials(Trials):
    """Keeps the answer of one trial at a time, since each may take a good part of the device."""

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
        self._answered: tuple[ModelTrial, ModelAnswer] | None = None
        self._weights = self._seed()
        self.weakness = Weakness()
        self.bounds: dict[str, float] = {}
        """The bounds of the latest trial on the problem's own inputs."""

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

    def after(self, last: Trial) -> Trial:
        self._answered, self._weights = None, self._seed()
        self.answer(trial := super().after(last))
        return trial

    def unseen(self) -> Trial:
        self._answered = None
        return super().unseen()

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        for variation in _BEFORE_TIMING:
            self._weights = self._seed()
            yield from self._varied(variation)
        if self.precisions.data in ("fp64", "fp32"):
            change = functools.partial(variations.rounding_down, library=torch)
            yield from self._derived_if_sound(change, variations.ROUNDING_DOWN, structured=True)

    def last(self) -> Iterator[Trial]:
        """Yield new inputs for the very models that were timed, which may have kept answers."""
        trial = next(self._varied(variations.MIXED), None) or self.unseen()
        self.answer(trial)
        yield trial

    def answer(self, trial: Trial) -> ModelAnswer:
        """Return the right answer, or raise Skip if the problem has none for this trial."""
        assert isinstance(trial, ModelTrial)
        if self._answered and self._answered[0] is trial:
            return self._answered[1]
        self._answered = None
        self._make_room()
        declared = self.precisions.declared
        answer = ModelAnswer(
            self._problem, self.precisions, trial.arguments, trial.weights, is_quick=trial.is_quick
        )
        bounds = {}
        for name, bound in answer.bounds(declared).items():
            expected = answer.expected[name]
            if not bound or (expected.size and expected.non_finite == expected.size):
                raise Skip(
                    f"the problem cannot be judged: at {declared} its own `{name}` is far from "
                    "that in FP64, or not finite. It is random, overflows, or is rounding noise"
                )
            bounds[name] = bound
        non_finite = sum(expected.non_finite for expected in answer.expected.values())
        shapes = [expected.shape for expected in answer.expected.values()]
        if not self.bounds:
            self._shapes, self._non_finite = shapes, non_finite
        if shapes != self._shapes or (trial.is_extra and non_finite > 2 * self._non_finite):
            raise Skip("the problem cannot be judged: its outputs' shapes depend on the values")
        if not trial.is_extra:
            self.bounds = {name: bound.worst for name, bound in bounds.items()}
        if not trial.is_quick:
            self.weakness.add(answer, bounds, is_extra=trial.is_extra)
        self._answered = trial, answer
        return answer

    def settle_precisions(self, first: ModelTrial) -> None:
        """Find the precision of the problem's data, from its first floating input or weight."""
        tensors = [v.device for v in first.arrays.values()]
        tensors += self._problem.model(0).parameters()
        names = {dtype: name for name, dtype in TORCH_TYPES.items()}
        of_data = next((names[tensor.dtype] for tensor in tensors if tensor.dtype in names), "fp32")
        declared = self._problem.task["precision"] or of_data
        if PRECISIONS.index(declared) < PRECISIONS.index(of_data):
            raise Skip(f"the problem's data is {of_data}, so no answer can be held to {declared}")
        self.precisions = Precisions(of_data, declared)

    def _varied(self, variation: Variation) -> Iterator[Trial]:
        for choice in variation.choices if self._problem.task["varies_inputs"] else ():
            change = functools.partial(choice.applied, library=torch)
            for trial in self._derived_if_sound(change, choice.purpose):
                yield trial
                return

    def _derived_if_sound(
        self, change: Callable[[Any], Any], purpose: str, *, structured: bool = False
    ) -> Iterator[Trial]:
        """Yield new inputs with a change, unless the problem has no meaningful answer to them."""
        self._answered = None
        trial = dataclasses.replace(self.draw(), purpose=purpose, is_extra=True)
        tensors = [v.device for v in trial.arrays.values() if v.device.is_floating_point()]
        chosen = [tensor for tensor in tensors if structured or not _is_structured(tensor)]
        if not chosen:
            return
        for tensor in chosen:
            change_in_place(tensor, change)
        try:
            self.answer(trial)
        except Exception as error:
            if is_out_of_memory(error):
                raise
        else:
            yield trial

    def _seed(self) -> int:
        return int(self._rng.integers(2**32))


class Weakness:
    """Finds a problem whose answer hardly depends on its inputs and weights."""

    def __init__(self) -> None:
        self._ranges: list[tuple[torch.Tensor, torch.Tensor, bool]] = []
        """For each trial, the lowest and highest values that pass, and whether it is extra."""

    def add(self, answer: ModelAnswer, bounds: Mapping[str, Bound], *, is_extra: bool) -> None:
        ranges = (answer.expected[name].allowed(bound) for name, bound in bounds.items())
        low, high = map(torch.cat, zip(*ranges, strict=True))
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
        lows, highs = map(torch.stack, zip(*ranges, strict=True))
        return bool((lows.amax(0) <= highs.amin(0)).all())


def _is_structured(tensor: Any) -> bool:
    if not tensor.numel() or tensor.element_size() == 1:
        return True
    corner = variations.corner_of(tensor).double().cpu().numpy()
    return variations.is_structured(corner, tensor.numel())
