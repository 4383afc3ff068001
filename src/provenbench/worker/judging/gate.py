"""The gate of a candidate. Its calls run in another process, and every bound is derived."""

import secrets
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from provenbench.model.judging import BASELINES
from provenbench.model.precisions import PRECISIONS, coarsest
from provenbench.model.workload import Workload, Wrong
from provenbench.worker.gate.calls import Gate
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.functions import Function
from provenbench.worker.gate.trials import Trial
from provenbench.worker.gradients.differentiation import upstream_name
from provenbench.worker.judging import their_rule
from provenbench.worker.judging.fixture import ProblemFixture
from provenbench.worker.judging.formats import Arguments
from provenbench.worker.judging.processes import CandidateProcess, RemoteClock
from provenbench.worker.judging.trials import ModelTrial
from provenbench.worker.timing import energy
from provenbench.worker.timing.clocks import Clock


class RemoteCandidate(Function):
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
    clock: RemoteClock

    def __init__(self, workload: Workload, fixture: Fixture, clock: Clock) -> None:
        super().__init__(workload, fixture, clock)
        assert isinstance(workload, RemoteCandidate)
        self._process = workload.process
        self._weights: int | None = None
        self._copies = False
        self._missing: list[str] = []
        self.precision = PRECISIONS[0]
        """The most exact precision whose bound every output has met."""
        self.passes_their_rule: bool | None = None
        """For a workload line: whether its own rule passes the first call."""
        problem = self._fixture.problem
        if problem.plan.is_backward or problem.task["line"]:
            self.clock.prepare = self._prepare_there

    @property
    def bounds(self) -> dict[str, float]:
        return self._fixture.trials.bounds

    def load(self, trial: Trial) -> None:
        assert isinstance(trial, ModelTrial)
        self._process.pause()
        if self.clock.will_warm_up:
            self._process.request("keep_for_warm_up")
        is_first = self._weights is None
        if is_first:
            self._process.request("attach", *self._fixture.locations)
        if trial.weights != self._weights:
            plan, self._weights = self._fixture.problem.plan, trial.weights
            self._missing = self._process.request("build", trial.weights, plan, self._copies)
        super().load(trial)
        plain = {name: None if name in trial.arrays else v for name, v in trial.inputs.items()}
        self._process.request("bind", Arguments(plain, trial.nesting))
        has_weights = not self._fixture.problem.task["line"]
        if is_first and has_weights and self._process.candidate not in BASELINES:
            self._choose_weights(trial)

    def warm_up(self, least_calls: int = 1) -> list[float]:
        """Have the next call follow untimed ones. The candidate cannot guess their number."""
        if not self._fixture.evict and not self._operands.may_change:
            self.clock.warm_up(3 + secrets.randbelow(3))
        return []

    def is_rounding_to_blame(self) -> bool:
        return False  # a problem's bounds already excuse its ill-conditioned elements

    def check_inputs(self) -> None:
        self._process.pause()  # each step of the sampler ends here
        super().check_inputs()

    def check_own_allocations(self) -> None:
        """Do nothing: the candidate's process checks its allocations after the timing."""

    def energy_j(self, pci: str, timed_ms: float) -> float | None:
        """Read the card's counter here, while the candidate's process repeats its call."""
        if self._operands.may_change or self._fixture.evict:
            return None  # only this process can restore the inputs, or empty the cache
        if self._fixture.problem.plan.is_backward:
            return None  # it cannot be repeated without its forward pass
        return energy.energy_in_loop(pci, partial(self._process.request, "repeat"), timed_ms)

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

    def _prepare_there(self) -> None:
        """Have the process prepare a call. Its forward pass must not see the upstream gradients."""
        plan, buffers = self._fixture.problem.plan, self._operands.buffers
        if plan.is_backward:
            upstream = [upstream_name(name) for name, *_ in plan.upstream]
            for name in upstream:
                self._backend.fill(buffers[name], np.float32(0))
            self._backend.wait()
            self._process.request("run_forward")
            for name in upstream:
                self._operands.restore(name)
            self._backend.wait()
        self._process.request("prepare")

    def check_outputs(self) -> None:
        line, delivered = self._fixture.problem.task["line"], self._fixture.delivered
        if line and self.passes_their_rule is None:
            answer = self._fixture.trials.answer(self.trial)
            with answer.working():
                own = answer.outputs(None).items()
                self.passes_their_rule = all(
                    their_rule.passes(line, delivered[n], v) for n, v in own
                )
        super().check_outputs()

    def _judge(self, name: str, trial: Trial, call: int) -> None:
        check = self._checks[name]
        answer = self._fixture.trials.answer(trial)
        try:
            got = self._fixture.delivered[name]
            share, precision = answer.judge(name, got, strict=not trial.is_extra)
        except Wrong as wrong:
            self.check_inputs()  # the cause, where both fail
            missing = f". It has no weight for `{self._missing[0]}`" if self._missing else ""
            purpose = trial.purpose or "on the problem's inputs, "
            raise Wrong(f"{purpose}{wrong}{missing} (call {call})") from None
        check.note_passed()
        self.worst = max(self.worst, share)
        self.precision = coarsest(self.precision, precision)
