"""The trials and buffers of a case, which the workloads that are timed together share."""

from collections.abc import Iterator

from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate import memory, signatures
from provenbench.worker.gate.device_checks import device_checks
from provenbench.worker.gate.operands import Operands
from provenbench.worker.gate.settings import Settings, process_settings
from provenbench.worker.gate.trials import Trial, Trials
from provenbench.worker.timing import caches


class Fixture:
    """What every call of a case needs: its trials, buffers and checks."""

    def __init__(
        self,
        workload: Workload,
        backend: Backend,
        seed: int,
        *,
        cold: bool,
        varies: bool = False,
        settings: Settings | None = None,
    ) -> None:
        """`varies` adds trials of other signs and scales, which only one process need try.

        `settings` are given where workloads keep theirs from one fixture to the next.
        """
        self.backend, self._varies = backend, varies and workload.varies_inputs()
        self.checks = device_checks(backend)
        self.trials = Trials(workload, backend, self.checks, seed)
        first = self.trials.draw()
        self.settings = settings or Settings(process_settings())
        self.outputs = signatures.outputs_of(workload, first)
        # The check allows for eight copies, and the gaps of a strided view are copied only twice.
        memory.check_host_room(
            sum(max(a.nbytes, a.span_bytes // 4) for a in first.layouts.values())
        )
        self.operands = Operands(backend, self.checks, first, self.outputs.filled)
        self.evict = caches.evictor(backend, self.checks) if cold else None
        layouts = self.outputs.layouts | first.layouts
        self.operand_bytes = sum(layout.touched_bytes for layout in layouts.values())

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        """Yield the trials that are checked before any timing."""
        yield from self.trials.untimed(drawn)
        if self._varies:
            yield from self.trials.edges()
        if self._varies and not self.trials.has_custom_trials:
            yield from self.trials.varied(drawn)

    def after_timing(self) -> Iterator[Trial]:
        """Yield the trials that are checked last."""
        return iter(())
