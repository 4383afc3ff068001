"""Takes the candidates of one problem through the gate and the sampler.

Here the gate's calls run in another process, and its bound is derived for each trial.
"""

import ast
import contextlib
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from provenbench.files.digests import digest
from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import BASELINES, PRECISIONS, SEEN_PRECISION, Task
from provenbench.model.measurement import Measurement
from provenbench.model.workload import Skip, Workload, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.backends.torch import Device, OnNvidia
from provenbench.worker.gate import memory
from provenbench.worker.gate.calls import Gate
from provenbench.worker.gate.device_checks import device_checks
from provenbench.worker.gate.fixture import Fixture, Function, Operands, Outputs
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.memory import MemoryUse, evictor
from provenbench.worker.gate.settings import Settings
from provenbench.worker.gate.trials import Trial
from provenbench.worker.judging.precisions import Tf32KeptOff, permits_tf32
from provenbench.worker.judging.problems import Arguments, LoadedProblem, named_outputs
from provenbench.worker.judging.processes import CandidateProcess, RemoteClock, RemoteProfiler
from provenbench.worker.judging.serving import Inspected
from provenbench.worker.judging.shared_memory import SharedMemory
from provenbench.worker.judging.trials import ModelTrial, ModelTrials
from provenbench.worker.timing import energy
from provenbench.worker.timing.clocks import Clock
from provenbench.worker.timing.profiled import ProfiledSampler
from provenbench.worker.timing.sampler import Sampler, Subject
from provenbench.worker.timing.sampling import Duties, interleave

NO_OWN_KERNEL = "it launches no kernel of its own: PyTorch's operators do all its work"
_WITHOUT_DROPOUT = "the problem draws random numbers in training mode, so it ran in evaluation mode"
_SMALL_BYTES = 2**23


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
            {name: shared.locate(t, backend.layout_of(t)) for name, t in tensors.items()}
            for tensors in (self.operands.buffers, self.delivered)
        ]
        self.evict = evictor(backend, self.checks) if cold else None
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
            with Tf32KeptOff() as switches:
                outputs = named_outputs(model(*arguments.nested()))
        except Wrong as wrong:
            raise Skip(f"the problem cannot be judged: {wrong}") from None
        if switches.was_turned_on and not permits_tf32(problem.task["precision"]):
            raise Skip(
                "the problem turns TF32 on within `forward`, so its baseline would not be FP32; "
                "declare the precision `tf32`"
            )
        if not any(tensor.numel() for tensor in outputs.values()):
            raise Skip("the problem cannot be judged: it returns no numbers")
        dense = {n: torch.empty(t.shape, dtype=t.dtype, device="meta") for n, t in outputs.items()}
        return {name: self.backend.layout_of(like) for name, like in dense.items()}, changed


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
            training, self._weights = self._fixture.problem.training, trial.weights
            self._missing = self._process.request("build", trial.weights, training, self._copies)
        super().load(trial)
        plain = {name: None if name in trial.arrays else v for name, v in trial.inputs.items()}
        self._process.request("bind", Arguments(plain, trial.nesting))
        if is_first and self._process.candidate not in BASELINES:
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


class Session:
    """A problem on a device, with a process for each of its candidates."""

    def __init__(
        self, task: Task, processes: Sequence[CandidateProcess], backend: Backend, *, cold: bool
    ) -> None:
        assert isinstance(backend, Device)
        if not backend.on_host and not isinstance(backend, OnNvidia):
            raise Skip("only NVIDIA's GPUs can share their memory with a candidate's process")
        self._processes, self._backend = processes, backend
        torch.set_grad_enabled(False)
        torch.set_num_threads(1)  # idle threads spin, and would take the candidates' cores
        if backend.on_host:
            memory.check_host_room(_operand_bytes(task))
        for process in processes:
            process.ask("start", task, backend.place)
        self.seed = secrets.randbits(53)
        problem = LoadedProblem(task, backend.place)
        self._fixture = ProblemFixture(problem, backend, self.seed, self._make_room, cold=cold)

    def measure(
        self,
        sampler_of: Callable[[Subject], Sampler],
        seconds: float,
        rounds: int,
        energy_of: str | None = None,
    ) -> list[tuple[Sampler, Measurement | Exception]]:
        """Check and time the candidates in turns. A failure of the problem itself is raised.

        `energy_of` is the PCI address of the card whose energy is measured, if any.
        """
        samplers = [sampler_of(self._subject(process)) for process in self._processes]
        results = interleave(self._fixture, samplers, seconds, rounds)
        return [
            (sampler, self._completed(process, sampler, result, energy_of))
            for process, sampler, result in zip(self._processes, samplers, results, strict=True)
        ]

    def profile(self, protocol: ResolvedProtocol, duties: Duties) -> Measurement:
        """Profile the only candidate, which an earlier process has taken through every trial."""
        (process,), asked = self._processes, duties.profiling
        subject = self._subject(process)
        assert asked and duties.wait and isinstance(subject.clock, RemoteClock)
        profiler = RemoteProfiler(process, subject.clock, asked, duties.tools)
        sampler = ProfiledSampler(subject, protocol, duties.wait, profiler)
        return sampler.measure_briefly()

    def _subject(self, process: CandidateProcess) -> Subject:
        fixture, backend = self._fixture, self._backend
        clock, use = RemoteClock(process, backend, fixture.delivered), MemoryUse(backend)
        return Subject(RemoteCandidate(process), fixture, clock, use, CandidateGate)

    def _completed(
        self,
        process: CandidateProcess,
        sampler: Sampler,
        result: Measurement | Exception,
        energy_of: str | None,
    ) -> Measurement | Exception:
        if isinstance(result, Exception):
            return result
        try:
            result["energy_j"] = sampler.energy_j(energy_of)
            inspected: Inspected = process.request("inspect")
            sampler.gate.check_inputs()
        except Exception as error:
            self._fixture.operands.repair()
            return error
        finally:
            process.end()
        assert isinstance(sampler.gate, CandidateGate)
        problem, about = self._fixture.problem, result["about"]
        about["details"][SEEN_PRECISION] = sampler.gate.precision
        about["reference"] = digest([ast.unparse(problem.source.tree), repr(problem.values)])
        about["notes"] += self._fixture.trials.weakness.notes
        about["compiled_by"] = inspected["compilers"]
        if not problem.training:
            about["notes"].append(_WITHOUT_DROPOUT)
        if not inspected["runs_own_kernel"]:
            about["details"]["own_kernel"] = False
            about["notes"].append(NO_OWN_KERNEL)
        return result | {"peak_memory_bytes": inspected["peak_bytes"], "seed": self.seed}

    def _make_room(self) -> None:
        for process in () if self._backend.on_host else self._processes:
            process.make_room()


def _operand_bytes(task: Task) -> int:
    """Return the size of a problem's tensors, as far as that can be told without making them."""
    size_bytes = 0
    with contextlib.suppress(Exception):
        problem = LoadedProblem(task, torch.device("meta"))
        arguments = problem.arguments(0)
        size_bytes = sum(tensor.nbytes for tensor in arguments.tensors.values())
        with problem.place:
            model = problem.module.Model(*problem.module.get_init_inputs())
        size_bytes += sum(weight.nbytes for weight in model.parameters())
        if size_bytes > _SMALL_BYTES:  # a call with no data takes seconds of imports
            size_bytes += sum(t.nbytes for t in named_outputs(model(*arguments.nested())).values())
    return size_bytes
