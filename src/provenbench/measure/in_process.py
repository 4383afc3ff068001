"""Measures the functions of `bench` in the calling process, with a sweep's gate and clocks."""

import contextlib
import gc
import math
import platform
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping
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
from provenbench.model.facts import package_use
from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import Measurement, Outcome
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
from provenbench.worker.functions import BenchTask, TaskFunction, backend_for
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.memory import MemoryUse
from provenbench.worker.gate.settings import Settings, process_settings, thread_pools
from provenbench.worker.timing.describing import reference_digest
from provenbench.worker.timing.sampler import Sampler, Subject
from provenbench.worker.timing.sampling import ROUNDS, interleave, with_rounds

_TARGET, _WORKLOAD = "local", "bench"
_MOST_PASSES = 3
"""A pass samples each function for `seconds`, in short rounds on new buffers."""
_CLEAR = math.log(1.3)
"""A smaller difference may come from where the buffers of one pass happen to lie."""


def measure_functions(
    functions: Mapping[str, Callable[..., object]],
    task: BenchTask,
    seconds: float,
    cache: Literal["warm", "cold"],
    clock: ClockName | None,
    folder: Path | None,
) -> list[Record]:
    """Return a record for each function. `folder` is the study that will store them, if any."""
    protocol = resolved_protocol() | {"processes": {"min": 1, "max": _MOST_PASSES}}
    protocol |= {"seconds": seconds, "cache": cache, "short_rounds": True}
    with drafted(list(functions), task, protocol, folder) as (cases, backend):
        ad_hoc.name_sides(cases, list(functions), clock)
        executor = InProcess(dict(zip(cases, functions.values(), strict=True)), task, backend)
        question = Question.among(cases, warms_up=False)

        def is_settled(estimate: Estimate) -> bool:
            is_small = math.log1p(verdict.THRESHOLD) < abs(estimate.log_ratio) < _CLEAR
            needs_new_buffers = is_small and executor.passes == 1
            calls = (sum(p.calls or 0 for p in case.processes) for case in question.passing)
            needs_calls = any(needs_more_calls(n, executor.passes, _MOST_PASSES) for n in calls)
            is_sure = verdict.is_settled(estimate, verdict.THRESHOLD)
            return is_sure and not needs_new_buffers and not needs_calls

        stop = UntilSettled([question], Budget(None, math.inf), clock=clock, is_settled=is_settled)
        return list(measure(cases, executor, stop))


@contextlib.contextmanager
def drafted(
    names: list[str], task: BenchTask, protocol: ResolvedProtocol, folder: Path | None
) -> Iterator[tuple[list[Draft], Backend]]:
    """Open the inputs' back end, and give a case for each function. The settings are restored."""
    thread_pools.cache_clear()  # the caller may have loaded a library since the last call
    callers_settings = Settings(process_settings())
    try:
        with backend_for(task.draw(np.random.default_rng())) as backend:
            yield _drafts(names, protocol, backend, folder), backend
    except Skip as skip:
        raise ValueError(f"these inputs cannot be used here: {skip}") from None
    finally:
        callers_settings.restore()


class InProcess:
    """The executor that calls functions here. Each of its rounds is a pass on new buffers."""

    def __init__(
        self, functions: Mapping[Draft, Callable[..., object]], task: BenchTask, backend: Backend
    ) -> None:
        self._functions, self._task, self.backend = functions, task, backend
        self._workloads = {case: TaskFunction(f, task) for case, f in functions.items()}
        self._settings = Settings(process_settings())
        self.passes = 0

    def run(self, round_: Round) -> Iterator[Draft]:
        backend, protocol = self.backend, round_.cases[0].protocol
        workloads = [self._workloads[case] for case in round_.cases]
        if self.passes:
            gc.collect()  # a device may not have room for the last pass's buffers too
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
            samplers = [
                Sampler(Subject(w, fixture, backend.new_clock(), MemoryUse(backend)), warm_up=True)
                for w in workloads
            ]
            for sampler in samplers:
                stack.callback(_close, sampler)
            results = interleave(fixture, samplers, protocol["seconds"], ROUNDS)
            outcomes = list(map(self.outcome_of, samplers, results))
        self.passes += 1
        for case, outcome in zip(round_.cases, outcomes, strict=True):
            case.add_outcome(outcome, round_.number)
            if failure := fixture.trials.reference.cpu_failure:
                why = "the reference runs only on the device, which cannot vouch for itself"
                case.unverified = f"{why} ({failure})"
            yield case

    def outcome_of(self, sampler: Sampler, result: Measurement | Exception) -> Outcome:
        """Return a function's outcome in a pass, whose buffers are still there."""
        return with_rounds(sampler, result)

    def finish(self, case: Draft) -> None:
        loaded = set(map(package_use, list(sys.modules)))
        packages = software.packages()
        if "cupy" in sys.modules:  # a wheel is named after its CUDA
            loaded |= {use for use in packages if use.startswith("package:cupy-")}
        case.uses = {use: version for use, version in packages.items() if use in loaded}
        case.uses["library:python"] = platform.python_version()
        task, function = self._task, self._functions[case]
        code = {"function": function, "inputs": task.inputs, "reference": task.reference}
        case.uses |= {f"code:{name}": reference_digest(part) for name, part in code.items()}
        case.add_to_stack(run_time_compilers.of_function(function), {})
        case.about["reference"] = case.uses["code:reference"]


def _close(sampler: Sampler) -> None:
    with contextlib.suppress(Exception):  # the rows say so if the device has failed
        sampler.gate.close()


def _drafts(
    names: list[str], protocol: ResolvedProtocol, backend: Backend, folder: Path | None
) -> list[Draft]:
    """Make a case of each function. No config can name a function, and no probe is needed."""
    root, kind = folder or Path("/"), type(backend).__module__.rpartition(".")[2]
    config = Config.model_construct(targets={_TARGET: Target()}, workloads={})
    study = Study(root, config, {}, Document(CONFIG))
    axes = ({COMPARATOR_AXIS: name} for name in names)
    cases = [Case({**stated}, {**stated}, {**stated}) for stated in axes]
    entry, source = WorkloadEntry.model_construct(), Source({"class": _WORKLOAD})
    workload = StudyWorkload(_WORKLOAD, entry, source, cases, [_TARGET], protocol, {})
    salt = variables.salt_of(Results(folder / "results")) if folder else secrets.token_bytes()
    facts = Facts(
        environment="host",
        runtime="host",
        image=None,
        machine=machine_facts(root),
        device=with_settings(vars(backend)["info"]) if kind == "opencl" else None,
        variables=variables.inherited(shell_variables(), salt),
        software={},
    )
    session, planned = new_session(), planned_cases(study, _TARGET, workload, Probe(facts=facts))
    study.workloads[_WORKLOAD] = workload
    drafts = [Draft(study, facts, case, session) for case in planned]
    for draft in drafts:
        draft.backend = "numpy" if kind == "host" else kind
        draft.name_device(*backend.identity())
    return drafts
