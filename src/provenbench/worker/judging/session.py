"""Takes the candidates of one problem through the gate and the sampler."""

import contextlib
import functools
import secrets
from collections.abc import Callable, Sequence

import torch

from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import BASELINES, REFERENCE, THEIR_RULE, Task
from provenbench.model.measurement import Measurement
from provenbench.model.precisions import SEEN_PRECISION, coarsest
from provenbench.model.workload import Skip
from provenbench.worker.backends import Backend
from provenbench.worker.backends.torch import Device, OnNvidia
from provenbench.worker.failures import Failed, failure_of
from provenbench.worker.gate import memory
from provenbench.worker.gate.memory import MemoryUse
from provenbench.worker.judging import ceilings
from provenbench.worker.judging.fixture import ProblemFixture
from provenbench.worker.judging.gate import CandidateGate, RemoteCandidate
from provenbench.worker.judging.problems import LoadedProblem
from provenbench.worker.judging.processes import CandidateProcess, RemoteClock, RemoteProfiler
from provenbench.worker.judging.serving import Inspected
from provenbench.worker.pytorch.operators import tensors_in
from provenbench.worker.timing.profiled import ProfiledSampler
from provenbench.worker.timing.sampler import Sampler, Subject
from provenbench.worker.timing.sampling import Duties, interleave

NO_OWN_KERNEL = "it launches no kernel of its own: PyTorch's operators do all its work"
_WITHOUT_DROPOUT = "the problem draws random numbers in training mode, so it ran in evaluation mode"
_SMALL_BYTES = 2**23


class Session:
    """A problem on a device."""

    def __init__(self, task: Task, backend: Backend, *, cold: bool, is_lasting: bool) -> None:
        """A session that `is_lasting` keeps its references and its baselines' processes."""
        assert isinstance(backend, Device)
        if not backend.on_host and not isinstance(backend, OnNvidia):
            raise Skip("only NVIDIA's GPUs can share their memory with a candidate's process")
        self._backend, self._is_lasting = backend, is_lasting
        self._processes: Sequence[CandidateProcess] = ()
        torch.set_grad_enabled(False)
        torch.set_num_threads(1)  # idle threads spin, and would take the candidates' cores
        if backend.on_host:
            memory.check_host_room(_operand_bytes(task))
        self.seed, problem = secrets.randbits(53), LoadedProblem(task, backend.place)
        self._fixture = ProblemFixture(
            problem, backend, self.seed, self._make_room, cold=cold, is_lasting=is_lasting
        )
        self.held_bytes = self._fixture.held_bytes

    def measure(
        self,
        processes: Sequence[CandidateProcess],
        sampler_of: Callable[[Subject], Sampler],
        seconds: float,
        rounds: int,
        energy_of: str | None = None,
    ) -> list[tuple[Sampler, Measurement | Exception]]:
        """Check and time some candidates in turns. A failure of the problem itself is raised.

        `energy_of` is the PCI address of the card whose energy is measured, if any.
        """
        self._processes = processes
        self._fixture.begin()
        samplers = [sampler_of(self._subject(process)) for process in processes]
        results = interleave(self._fixture, samplers, seconds, rounds)
        completed = [
            self._completed(process, sampler, result, energy_of)
            for process, sampler, result in zip(processes, samplers, results, strict=True)
        ]
        return [(s, self._with_their_rule(s, r)) for s, r in zip(samplers, completed, strict=True)]

    def profile(
        self, process: CandidateProcess, protocol: ResolvedProtocol, duties: Duties
    ) -> Measurement:
        """Profile a candidate, which an earlier process has taken through every trial."""
        self._processes, subject, asked = [process], self._subject(process), duties.profiling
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
            if not self._is_lasting:
                process.end()
            elif process.candidate in BASELINES:
                process.renew_time_out()
            else:
                process.kill()
        assert isinstance(sampler.gate, CandidateGate)
        problem, about = self._fixture.problem, result["about"]
        about["details"][SEEN_PRECISION] = sampler.gate.precision
        about["reference"] = problem.format.digest
        if process.candidate == REFERENCE:  # it has done that very work in this time
            self._least_ms = min(self._least_ms, *result["samples"]["time"])
        about["least_ms"] = self._least_ms
        about["notes"] += [*self._fixture.trials.weakness.notes, *self._fixture.trials.notes]
        about["compiled_by"] = inspected["compilers"]
        if not problem.plan.training:
            about["notes"].append(_WITHOUT_DROPOUT)
        if not inspected["runs_own_kernel"]:
            about["details"]["own_kernel"] = False
            about["notes"].append(NO_OWN_KERNEL)
        return result | {"peak_memory_bytes": inspected["peak_bytes"], "seed": self.seed}

    def _with_their_rule(
        self, sampler: Sampler, result: Measurement | Exception
    ) -> Measurement | Exception:
        """Add whether the rule of a workload line passes a candidate, whatever the gate found."""
        assert isinstance(sampler.gate, CandidateGate)
        if not self._fixture.problem.task["line"]:
            return result
        details = {THEIR_RULE: bool(sampler.gate.passes_their_rule)}
        if not isinstance(result, Exception):
            result["about"]["details"] |= details
            return result
        failure = failure_of(result)
        is_known = sampler.gate.passes_their_rule is not None or failure["status"] != "skipped"
        return Failed(failure | {"details": {**details}}) if is_known else result

    @functools.cached_property
    def _least_ms(self) -> float:
        """Measured after the timing, which the device's heat would otherwise disturb."""
        trials, declared = self._fixture.trials, self._fixture.problem.task["precision"]
        precision = coarsest(declared or "fp64", trials.inputs.coarsest)
        return ceilings.least_ms(self._fixture.work, precision, self._backend)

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
            model = problem.format.model_class(*problem.format.init_inputs())
        size_bytes += sum(weight.nbytes for weight in model.parameters())
        if size_bytes > _SMALL_BYTES:  # a call with no data takes seconds of imports
            size_bytes += sum(tensor.nbytes for tensor in tensors_in(model(*arguments.nested())))
    return size_bytes
