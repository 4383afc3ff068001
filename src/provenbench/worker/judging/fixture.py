"""A problem's trials and buffers, in memory that the candidates' processes share."""

from collections.abc import Callable, Iterator

import torch

from provenbench.model.precisions import is_half_precision
from provenbench.model.workload import Skip, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate.device_checks import device_checks
from provenbench.worker.gate.fixture import Fixture, Operands, Outputs
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.memory import evictor
from provenbench.worker.gate.settings import Settings
from provenbench.worker.gate.trials import Trial
from provenbench.worker.gradients.differentiation import upstream_name
from provenbench.worker.judging.ceilings import Counting
from provenbench.worker.judging.problems import LoadedProblem
from provenbench.worker.judging.shared_memory import SharedMemory
from provenbench.worker.judging.trials import ModelTrial, ModelTrials
from provenbench.worker.pytorch.tf32 import Tf32KeptOff

_KEPT_TRIALS = 6
MOST_KEPT_BYTES = 2**32
_SMALL_BYTES, _FEW_FLOPS = 2**20, 10**8
"""A CPU finds the answers of a problem under both sooner than its threads start and rest."""


class ProblemFixture(Fixture):
    trials: ModelTrials

    def __init__(
        self,
        problem: LoadedProblem,
        backend: Backend,
        seed: int,
        make_room: Callable[[], None],
        *,
        cold: bool,
        is_lasting: bool,
    ) -> None:
        """`is_lasting` says that more candidates may come, so the trials are worth keeping."""
        self.settings = Settings(())  # each candidate has a process of its own
        self.problem, self.backend, self.checks = problem, backend, device_checks(backend)
        self.trials = ModelTrials(problem, backend, self.checks, seed, make_room)
        try:
            problem.survey()
            first, shared = self.trials.draw(), SharedMemory(problem.place)
            layouts, changed = self._first_call(first)
        except Wrong as wrong:
            raise Skip(f"the problem cannot be judged: {wrong}") from None
        self.operand_bytes = sum(a.touched_bytes for a in (layouts | first.layouts).values())
        exact_bytes = 8 * sum(layout.size for layout in layouts.values())
        self.held_bytes = _KEPT_TRIALS * (self.operand_bytes + exact_bytes)
        self.trials.keeps = is_lasting and self.held_bytes < MOST_KEPT_BYTES
        is_small = self.operand_bytes < _SMALL_BYTES and self.work.flops < _FEW_FLOPS
        self.trials.is_small = is_small and backend.on_host
        self.trials.settle_precisions(first, layouts)
        self.trials.answer(first)
        self._first = first if self.trials.keeps else None
        self.outputs = Outputs(layouts, list(layouts), self.trials.inputs)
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

    def begin(self) -> None:
        """Get ready for some candidates, whatever earlier ones did to the buffers."""
        trial = self._first or self.operands.trial
        trial = self.trials.draw() if trial.is_extra else trial
        assert isinstance(trial, ModelTrial)
        self.trials.begin(trial)
        self.operands.trial = trial
        self.operands.repair()

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        return self.trials.untimed(drawn)

    def after_timing(self) -> Iterator[Trial]:
        return self.trials.last()

    def _first_call(self, first: ModelTrial) -> tuple[dict[str, Layout], set[str]]:
        """Count the model's work. Return its outputs' form, and the inputs that it changes."""
        problem, arguments = self.problem, first.arguments.changed(torch.clone)
        versions = {name: tensor._version for name, tensor in arguments.tensors.items()}
        call = problem.call_of(problem.model(first.weights))
        with problem.recording(), Tf32KeptOff() as switches:
            prepared = call.prepared(arguments)
            with Counting() as counting:
                result = prepared()
            outputs = call.outputs(result)
        if switches.was_turned_on and not is_half_precision(problem.task["precision"]):
            raise Skip(
                "the problem turns TF32 on within `forward`, so its baseline would not be FP32; "
                "declare the precision `tf32`"
            )
        if not any(tensor.numel() for tensor in outputs.values()):
            raise Wrong("it returns no numbers")
        inputs = arguments.tensors
        upstream = [t for name, t in inputs.items() if name.startswith(upstream_name(""))]
        self.work = counting.work([*inputs.values(), *call.model.parameters()], outputs.values())
        self.work = self.work._replace(bytes=self.work.bytes + sum(t.nbytes for t in upstream))
        dense = {n: torch.empty(t.shape, dtype=t.dtype, device="meta") for n, t in outputs.items()}
        layouts = {name: self.backend.layout_of(like) for name, like in dense.items()}
        return layouts, {
            name for name, tensor in inputs.items() if tensor._version > versions[name]
        }
