"""Measures the functions of `bench` in the calling process, with a sweep's gate and clocks."""

import contextlib
import gc
import math
import platform
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from provenbench.analysis import verdict
from provenbench.analysis.intervals import ClockName, Estimate
from provenbench.analysis.means import needs_more_calls
from provenbench.environments.user_variables import shell_variables
from provenbench.files.layout import CONFIG, Results
from provenbench.measure import ad_hoc
from provenbench.measure.budget import Budget
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.engine import Round, measure
from provenbench.measure.settling import Question, UntilSettled
from provenbench.model.axes import PASS_AXIS
from provenbench.model.facts import package_use
from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import Measurement, Outcome
from provenbench.model.stacks import Named
from provenbench.model.workload import Skip
from provenbench.provenance import variables
from provenbench.provenance.gpu import with_settings
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.probe import Facts, Probe
from provenbench.records.planned import planned_cases
from provenbench.records.record import Record
from provenbench.study.cases import COMPARATOR_AXIS, Case
from provenbench.study.config import Config, Target, WorkloadEntry, resolved_protocol
from provenbench.study.document import Document
from provenbench.study.loading import Study, StudyWorkload
from provenbench.study.sources import Source
from provenbench.worker.backends import Backend
from provenbench.worker.discovery import run_time_compilers, software
from provenbench.worker.failures import failure_of
from provenbench.worker.functions import BenchTask, backend_for, workloads_of
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.memory import MemoryUse
from provenbench.worker.gate.settings import Settings, process_settings, thread_pools
from provenbench.worker.gradients.backward import require_differentiable
from provenbench.worker.timing.describing import reference_digest
from provenbench.worker.timing.sampler import Sampler, Subject
from provenbench.worker.timing.sampling import ROUNDS, interleave, with_rounds

_TARGET, _WORKLOAD = "local", "bench"
_MOST_PASSES = 3
"""A pass samples each function for `seconds`, in short rounds on new buffers."""
_CLEAR = math.log(1.3)
"""A smaller difference may come from where the buffers of one pass happen to lie."""
_MOST_UNFREED_BYTES = 2**28


class Bench:
    """Measures the functions of one call of `bench`, task after task."""

    def __init__(
        self,
        functions: Mapping[str, Callable[..., object]],
        seconds: float,
        cache: Literal["warm", "cold"],
        clock: ClockName | None,
        folder: Path | None,
    ) -> None:
        """`folder` is the study that will store the records, if any."""
        self._functions, self._clock = functions, clock
        protocol = resolved_protocol() | {"processes": {"min": 1, "max": _MOST_PASSES}}
        protocol |= {"seconds": seconds, "cache": cache, "short_rounds": True}
        self._host = Host(protocol, folder)

    def records(self, task: BenchTask) -> list[Record]:
        """Return a record for each function. A fault of the inputs or the reference is raised."""
        with self._host.drafted(list(self._functions), task) as (cases, backend):
            ad_hoc.name_sides(cases, list(self._functions), self._clock)
            return self._measured(
                cases, InProcess(cases, self._functions, task, backend, self._host)
            )

    def failed(self, task: BenchTask, error: Exception) -> list[Record]:
        """Return a record for each function, at a point whose inputs or reference raised."""
        cases, failure = self._host.drafts(list(self._functions), task, None), failure_of(error)
        ad_hoc.name_sides(cases, list(self._functions), self._clock)
        for case in cases:
            case.failure = failure | {
                "reason": f"`inputs` or `reference` failed: {failure['reason']}"
            }
        return [case.record() for case in cases]

    def _measured(self, cases: list[Draft], executor: "InProcess") -> list[Record]:
        question = Question.among(cases, warms_up=False)

        def is_settled(estimate: Estimate) -> bool:
            is_small = math.log1p(verdict.THRESHOLD) < abs(estimate.log_ratio) < _CLEAR
            needs_new_buffers = is_small and executor.passes == 1
            calls = (sum(p.calls or 0 for p in case.processes) for case in question.passing)
            needs_calls = any(needs_more_calls(n, executor.passes, _MOST_PASSES) for n in calls)
            is_sure = verdict.is_settled(estimate, verdict.THRESHOLD)
            return is_sure and not needs_new_buffers and not needs_calls

        stop = UntilSettled(
            [question], Budget(None, math.inf), clock=self._clock, is_settled=is_settled
        )
        return list(measure(cases, executor, stop))


class Host:
    """This process as a target. It keeps what holds for all the points of a grid."""

    def __init__(self, protocol: ResolvedProtocol, folder: Path | None) -> None:
        thread_pools.cache_clear()  # the caller may have loaded a library since the last call
        self._protocol, self._root = protocol, folder or Path("/")
        salt = variables.salt_of(Results(folder / "results")) if folder else secrets.token_bytes()
        self._facts = Facts(
            environment="host",
            runtime="host",
            image=None,
            machine=machine_facts(self._root),
            device=None,
            variables=variables.inherited(shell_variables(), salt),
            software={},
        )
        self._device: tuple[str | None, str] = "no device", "none"
        self.cpu_checks: dict[object, str | None] = {}
        """For each device and pass that the CPU was asked to confirm: why it could not, or None."""
        self._uses: dict[tuple[int, int], dict[str, str | None]] = {}
        self.compilers: dict[int, Named] = {}
        """The compilers of each function's kernels, by the function's id."""
        self.unfreed_bytes = 0
        """The size of the operands that passes have had since the last `free_buffers`."""

    def uses_of(self, function: Callable[..., object], task: BenchTask) -> dict[str, str | None]:
        """Return the versions of the loaded packages, and the digests of a function's code."""
        key = id(function), len(sys.modules)
        if key not in self._uses:
            loaded, packages = set(map(package_use, list(sys.modules))), software.packages()
            # The wheels of CuPy and of JAX's plugins are named after their CUDA.
            wheels = {"cupy": "package:cupy-", "jax": "package:jax-cuda"}
            prefixes = tuple(prefix for module, prefix in wheels.items() if module in sys.modules)
            uses = {u: v for u, v in packages.items() if u in loaded or u.startswith(prefixes)}
            code = {"function": function, "inputs": task.inputs, "reference": task.reference}
            digests = {f"code:{name}": reference_digest(part) for name, part in code.items()}
            self._uses[key] = {**uses, "library:python": platform.python_version(), **digests}
        return dict(self._uses[key])

    def free_buffers(self) -> None:
        """Make room for a pass. With PyTorch loaded this takes long, so small buffers wait."""
        if self.unfreed_bytes > _MOST_UNFREED_BYTES:
            gc.collect()
            self.unfreed_bytes = 0

    @contextlib.contextmanager
    def drafted(self, names: list[str], task: BenchTask) -> Iterator[tuple[list[Draft], Backend]]:
        """Open the inputs' back end, and give a case for each function. Settings are restored."""
        callers_settings = Settings(process_settings())
        try:
            with backend_for(inputs := task.draw(np.random.default_rng())) as backend:
                if PASS_AXIS in task.axes:
                    require_differentiable(inputs, backend)
                del inputs  # they may be a large part of the device's memory
                yield self.drafts(names, task, backend), backend
        except Skip as skip:
            raise ValueError(f"these inputs cannot be used here: {skip}") from None
        finally:
            callers_settings.restore()

    def drafts(self, names: list[str], task: BenchTask, backend: Backend | None) -> list[Draft]:
        """Make a case of each function. No config can name a function, and no probe is needed."""
        config = Config.model_construct(targets={_TARGET: Target()}, workloads={})
        study, facts = Study(self._root, config, {}, Document(CONFIG)), self._facts
        axes = ({COMPARATOR_AXIS: name, **task.axes} for name in names)
        cases = [Case({**stated}, {**stated}, dict(sorted(stated.items()))) for stated in axes]
        entry, source = WorkloadEntry.model_construct(), Source({"class": _WORKLOAD})
        workload = StudyWorkload(_WORKLOAD, entry, source, cases, [_TARGET], self._protocol, {})
        if backend and backend.kind == "opencl":
            facts = facts.model_copy(update={"device": with_settings(vars(backend)["info"])})
        session, planned = (
            new_session(),
            planned_cases(study, _TARGET, workload, Probe(facts=facts)),
        )
        study.workloads[_WORKLOAD] = workload
        drafts = [Draft(study, facts, case, session) for case in planned]
        self._device = backend.identity() if backend else self._device
        for draft in drafts:
            draft.backend = backend.kind if backend else None
            draft.name_device(*self._device)
        return drafts


class InProcess:
    """The executor that calls functions here. Each of its rounds is a pass on new buffers."""

    def __init__(
        self,
        cases: Sequence[Draft],
        functions: Mapping[str, Callable[..., object]],
        task: BenchTask,
        backend: Backend,
        host: Host,
    ) -> None:
        self._functions = dict(zip(cases, functions.values(), strict=True))
        self._workloads = dict(zip(cases, workloads_of(functions, task, backend), strict=True))
        self._task, self.backend, self._host = task, backend, host
        self._settings = Settings(process_settings())
        self.passes = 0

    def run(self, round_: Round) -> Iterator[Draft]:
        backend, protocol = self.backend, round_.cases[0].protocol
        workloads = [self._workloads[case] for case in round_.cases]
        self._host.free_buffers()
        with contextlib.ExitStack() as stack:
            seed, is_cold = secrets.randbits(53), protocol["cache"] == "cold"
            fixture = Fixture(
                workloads[0],
                backend,
                seed,
                cold=is_cold,
                varies=not self.passes,
                settings=self._settings,
            )
            self._host.unfreed_bytes += fixture.operand_bytes
            # A device that the CPU has confirmed once may check the other points by itself.
            place = backend.kind, backend.identity(), self._task.axes.get(PASS_AXIS)
            fixture.trials.needs_cpu_answer = place not in self._host.cpu_checks
            samplers = [
                Sampler(Subject(w, fixture, backend.new_clock(), MemoryUse(backend)), warm_up=True)
                for w in workloads
            ]
            for sampler in samplers:
                stack.callback(_close, sampler)
            results = interleave(fixture, samplers, protocol["seconds"], ROUNDS)
            outcomes = list(map(self.outcome_of, samplers, results))
        self.passes += 1
        if any(outcome["status"] == "ok" for outcome in outcomes):
            self._host.cpu_checks.setdefault(place, fixture.trials.reference.cpu_failure)
        for case, outcome in zip(round_.cases, outcomes, strict=True):
            case.add_outcome(outcome, round_.number)
            if failure := self._host.cpu_checks.get(place):
                why = "the reference runs only on the device, which cannot vouch for itself"
                case.unverified = f"{why} ({failure})"
            yield case

    def outcome_of(self, sampler: Sampler, result: Measurement | Exception) -> Outcome:
        """Return a function's outcome in a pass, whose buffers are still there."""
        return with_rounds(sampler, result)

    def finish(self, case: Draft) -> None:
        function = self._functions[case]
        case.uses = self._host.uses_of(function, self._task)
        known = self._host.compilers
        known[id(function)] = known.get(id(function)) or run_time_compilers.of_function(function)
        case.add_to_stack(known[id(function)], {})
        case.about["reference"] = case.uses["code:reference"]


def _close(sampler: Sampler) -> None:
    with contextlib.suppress(Exception):  # the rows say so if the device has failed
        sampler.gate.close()
