"""Takes the candidates of one problem through the gate and the sampler."""

import ast
import contextlib
import secrets
from collections.abc import Callable, Sequence

import torch

from provenbench.files.digests import digest
from provenbench.model.judging import SEEN_PRECISION, Task
from provenbench.model.measurement import Measurement
from provenbench.model.workload import Skip
from provenbench.worker.backends import Backend
from provenbench.worker.backends.torch import Device, OnNvidia
from provenbench.worker.gate import memory
from provenbench.worker.judging.gate import Candidate, CandidateGate, ProblemFixture
from provenbench.worker.judging.problems import LoadedProblem, named_outputs
from provenbench.worker.judging.processes import CandidateProcess, RemoteClock
from provenbench.worker.judging.serving import Inspected
from provenbench.worker.timing.memory_use import MemoryUse
from provenbench.worker.timing.sampler import Sampler, Subject
from provenbench.worker.timing.sampling import interleave

NO_OWN_KERNEL = "it launches no kernel of its own: PyTorch's operators do all its work"
_WITHOUT_DROPOUT = "the problem draws random numbers in training mode, so it ran in evaluation mode"
_SMALL_BYTES = 2**23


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
        self, sampler_of: Callable[[Subject], Sampler], seconds: float, rounds: int
    ) -> list[tuple[Sampler, Measurement | Exception]]:
        """Check and time the candidates in turns. A failure of the problem itself is raised."""
        fixture, backend = self._fixture, self._backend
        samplers = [
            sampler_of(
                Subject(
                    Candidate(process),
                    fixture,
                    RemoteClock(process, backend, fixture.delivered),
                    MemoryUse(backend),
                    CandidateGate,
                )
            )
            for process in self._processes
        ]
        results = interleave(fixture, samplers, seconds, rounds)
        return [
            (sampler, self._completed(process, sampler, result))
            for process, sampler, result in zip(self._processes, samplers, results, strict=True)
        ]

    def _completed(
        self, process: CandidateProcess, sampler: Sampler, result: Measurement | Exception
    ) -> Measurement | Exception:
        if isinstance(result, Exception):
            return result
        try:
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
