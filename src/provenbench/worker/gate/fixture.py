"""The trials and buffers of a case, which the workloads that are timed together share."""

from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate import signatures
from provenbench.worker.gate.device_checks import device_checks
from provenbench.worker.gate.operands import Operands
from provenbench.worker.gate.trials import Trials
from provenbench.worker.timing import caches


class Fixture:
    def __init__(self, workload: Workload, backend: Backend, seed: int, *, cold: bool) -> None:
        self.backend = backend
        self.checks = device_checks(backend)
        self.trials = Trials(workload, backend, self.checks, seed)
        first = self.trials.draw()
        self.outputs = signatures.outputs_of(workload, first)
        self.operands = Operands(backend, self.checks, first, self.outputs.filled)
        self.evict = caches.evictor(backend, self.checks) if cold else None
        layouts = self.outputs.layouts | first.layouts
        self.operand_bytes = sum(layout.touched_bytes for layout in layouts.values())
