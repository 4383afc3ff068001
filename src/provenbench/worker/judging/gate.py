"""The gate, for a candidate in another process and a bound that is derived for each trial."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from provenbench.model.judging import BASELINES, PRECISIONS
from provenbench.model.workload import Skip, Workload, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate.calls import Gate
from provenbench.worker.gate.device_checks import device_checks
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.operands import Operands
from provenbench.worker.gate.settings import Settings
from provenbench.worker.gate.signatures import Function, Outputs
from provenbench.worker.gate.trials import Trial
from provenbench.worker.judging import tf32
from provenbench.worker.judging.problems import Arguments, LoadedProblem, named_outputs
from provenbench.worker.judging.processes import CandidateProcess, RemoteClock
from provenbench.worker.judging.shared_memory import SharedMemory
from provenbench.worker.judging.trials import ModelTrial, ModelTrials
from provenbench.worker.timing import caches
from provenbench.worker.timing.clocks import Clock


class ProblemFixture(Fixture):
    """A problem's trials, with inputs and outputs in memory that the candidates share."""

    trials: ModelTrials

    def __init__(
        self,
        problem: LoadedProblem,
        backend: Backend,
        seed: int,
        make_room: Callable[[], None],
        *,
        cold: bool,
    ) -> None:
        self.settings = Settings(())  # each candidate has a process of its own
        self.problem, self.backend, self.checks = problem, backend, device_checks(backend)
        self.trials = ModelTrials(problem, backend, self.checks, seed, make_room)
        first, shared = self.trials.draw(), SharedMemory(problem.place)
        self.trials.settle_precisions(first)
        layouts, changed = self._first_call(first)
        self.trials.answer(first)
        self.outputs = Outputs(layouts, list(layouts))
        self.operands = Operands(backend, self.checks, first, {}, shared.new_block)
        self.operands.may_change = changed
        self.delivered = {
            name: backend.view(shared.new_block(layout.on_device(layout.nbytes) or 16), 0, layout)
            for name, layout in layouts.items()
        }
        """Where a candidate's process copies its outputs."""
        self.locations = [
            {
                name: shared.locate(tensor, backend.layout_of(tensor))
                for name, tensor in tensors.items()
            }
            for tensors in (self.operands.buffers, self.delivered)
        ]
        self.evict = caches.evictor(backend, self.checks) if cold else None
        self.operand_bytes = sum(a.touched_bytes for a in (layouts | first.layouts).values())

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        return self.trials.untimed(drawn)

    def after_timing(self) -> Iterator[Trial]:
        return self.trials.last()

    def _first_call(self, first: ModelTrial) -> tuple[dict[str, Layout], set[str]]:
        """Return the form of the model's outputs, and the inputs that it changes itself."""
        problem, arguments = self.problem, first.arguments.changed(torch.clone)
        problem.choose_mode(arguments)
        changed = {name for name in first.arrays if arguments.tensors[name]._version}
        try:
            model = problem.model(first.weights)
            with tf32.KeptOff() as switches:
                outputs = named_outputs(model(*arguments.nested()))
        except Wrong as wrong:
            raise Skip(f"the problem cannot be judged: {wrong}") from None
        if switches.was_turned_on and not tf32.is_allowed(problem.task["precision"]):
            raise Skip(
                "the problem turns TF32 on within `forward`, so its baseline would not be FP32; "
                "declare the precision `tf32`"
            )
        if not any(tensor.numel() for tensor in outputs.values()):
            raise Skip("the problem cannot be judged: it returns no numbers")
        dense = {n: torch.empty(t.shape, dtype=t.dtype, device="meta") for n, t in outputs.items()}
        return {name: self.backend.layout_of(like) for name, like in dense.items()}, changed


class Candidate(Function):
    """Stands for a candidate in the judge's process."""

    def __init__(self, process: CandidateProcess) -> None:
        self.process = process

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], object]:
        return object

    def reference(self) -> Mapping[str, Any]:
        raise NotImplementedError("a problem's trials have their own answers")


class CandidateGate(Gate):
    """Forwards each call to the candidate's process, and checks the outputs that it delivers."""

    is_untrusted = True

    _fixture: ProblemFixture
    _clock: RemoteClock

    def __init__(self, workload: Workload, fixture: Fixture, clock: Clock) -> None:
        super().__init__(workload, fixture, clock)
        assert isinstance(workload, Candidate)
        self._process = workload.process
        self._weights: int | None = None
        self._copies = False
        self._missing: list[str] = []
        self.precision = PRECISIONS[0]
        """The most exact precision whose bound every output has met."""

    @property
    def bounds(self) -> dict[str, float]:
        return self._fixture.trials.bounds

    def load(self, trial: Trial) -> None:
        assert isinstance(trial, ModelTrial)
        self._process.pause()
        if self._clock.will_warm_up:
            self._process.request("keep_for_warm_up")
        is_first = self._weights is None
        if is_first:
            self._process.request("attach", *self._fixture.locations)
        if trial.weights != self._weights:
            training, self._weights = self._fixture.problem.training, trial.weights
            self._missing = self._process.request("build", trial.weights, training, self._copies)
        super().load(trial)
        plain = {name: None if name in trial.arrays else v for name, v in trial.inputs.items()}
        self._process.request("bind", Arguments(plain, trial.nesting))
        if is_first and self._process.candidate not in BASELINES:
            self._choose_weights(trial)

    def warm_up(self, least_calls: int = 1) -> None:
        """Have the next call follow untimed ones. The candidate cannot guess their number."""
        if not self._fixture.evict and not self._operands.may_change:
            self._clock.warm_up(3 + secrets.randbelow(3))

    def is_rounding_to_blame(self) -> bool:
        return False  # a problem's bounds already excuse its ill-conditioned elements

    def check_inputs(self) -> None:
        self._process.pause()  # each step of the sampler ends here
        super().check_inputs()

    def check_own_allocations(self) -> None:
        """Do nothing: the candidate's process checks its allocations after the timing."""

    def _choose_weights(self, trial: ModelTrial) -> None:
        """Copy the problem's weights into the model if it fails with the weights that it drew.

        The drawn weights are tried first, since the model may have derived others from them.
        """
        try:
            self.call()
            self.check_outputs()
        except Wrong:
            self.check_inputs()
            self._copies, self._weights = True, -1
            self.load(trial)

    def _prepare(self, *, evict: bool) -> Callable[[], object]:
        for name in self._operands.may_change:
            self._operands.restore(name)
        return super()._prepare(evict=evict)

    def _judge(self, name: str, trial: Trial, call: int) -> None:
        check = self._checks[name]
        answer = self._fixture.trials.answer(trial)
        try:
            accuracy = answer.judge(name, self._fixture.delivered[name], strict=not trial.is_extra)
        except Wrong as wrong:
            self.check_inputs()  # the cause, where both fail
            missing = f". It has no weight for `{self._missing[0]}`" if self._missing else ""
            purpose = trial.purpose or "on the problem's inputs, "
            raise Wrong(f"{purpose}{wrong}{missing} (call {call})") from None
        check.note_passed()
        self.worst = max(self.worst, accuracy.share)
        self.precision = max(self.precision, accuracy.precision, key=PRECISIONS.index)
