"""Checks and times workloads within one process: a case, or all the functions of `bench`."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path

from provenbench.model.axes import BACKWARD, PASS_AXIS
from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import Measurement, Outcome
from provenbench.model.profile import Profiling
from provenbench.model.workload import Unavailable, Workload
from provenbench.worker.backends import Backend
from provenbench.worker.failures import failure_of
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.memory import MemoryUse
from provenbench.worker.gate.trials import Trial
from provenbench.worker.gradients.backward import Backward, differentiation_of
from provenbench.worker.profiling import profiler_for
from provenbench.worker.timing.paired import AwaitTurn, PairedSampler
from provenbench.worker.timing.profiled import ProfiledSampler
from provenbench.worker.timing.sampler import BLOCKS, Sampler, Subject, settle

ROUNDS = 5
"""How often each workload is sampled in a block, where one process compares several."""


class SelfTimed(Workload):
    """A shipped workload that checks and times itself, such as one around a program."""

    seconds: float
    """The protocol's `seconds`."""

    def measure(self) -> Measurement:
        """Run once and check the answer. The result must have an `about`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Duties:
    """What a process does beside timing its case."""

    wait: AwaitTurn | None = None
    """Given if the process takes turns."""
    is_first: bool = False
    """A case's first process gets every trial of the gate."""
    energy_of: str | None = None
    """The PCI address of the card whose energy is measured, if any."""
    profiling: Profiling | None = None
    tools: Path = Path()
    """The folder with the host's profilers."""


def set_up(workload: Workload, backend: Backend) -> float:
    """Call the workload's `setup`, and return how long it took, in ms."""
    workload.device = backend
    start = time.perf_counter()
    workload.setup(backend)
    return (time.perf_counter() - start) * 1e3


def measure(
    workload: Workload, backend: Backend, protocol: ResolvedProtocol, seed: int, duties: Duties
) -> Measurement:
    """Set up and time one workload."""
    clock, memory, varies = backend.new_clock(), MemoryUse(backend), duties.is_first
    with memory.keeping():
        setup_ms = set_up(workload, backend)
    if getattr(workload, PASS_AXIS, None) == BACKWARD:
        workload = Backward(workload, differentiation_of(workload, backend))
    fixture = Fixture(workload, backend, seed, cold=protocol["cache"] == "cold", varies=varies)
    sampler = sampler_for(Subject(workload, fixture, clock, memory), protocol, duties)
    if isinstance(sampler, PairedSampler) and not varies:
        return sampler.measure_briefly() | {"setup_ms": setup_ms, "seed": seed}
    (result,) = interleave(fixture, [sampler], protocol["seconds"])
    if isinstance(result, Exception):
        raise result
    if failure := fixture.trials.reference.cpu_failure:
        raise TypeError(f"`reference` must run on the CPU too, to check the device's: {failure}")
    result["energy_j"] = sampler.energy_j(duties.energy_of)
    return result | {"setup_ms": setup_ms, "seed": seed}


def sampler_for(subject: Subject, protocol: ResolvedProtocol, duties: Duties) -> Sampler:
    if duties.wait and (asked := duties.profiling):
        profiler = profiler_for(asked, subject.fixture.backend, subject.clock, duties.tools)
        return ProfiledSampler(subject, protocol, duties.wait, profiler)
    if duties.wait:
        return PairedSampler(subject, protocol, duties.wait)
    return Sampler(subject, warm_up=protocol["rehearse"])


def with_rounds(sampler: Sampler, result: Measurement | Exception) -> Outcome:
    """Return a workload's outcome, with the samples of each of its short rounds."""
    if isinstance(result, Exception):
        return failure_of(result)
    rounds = [
        sampler.mean_in([samples])
        | Measurement(
            samples={"time": samples.wall_ms},
            device_ms=samples.device_ms,
            lost=samples.losses.lost,
            retaken=samples.retaken,
            lowered_clock=samples.is_slowed,
        )
        for samples in sampler.rounds
    ]
    return {"status": "ok", "measurement": result | {"rounds": rounds}}


def interleave(
    fixture: Fixture, samplers: Sequence[Sampler], seconds: float, rounds: int = 1
) -> list[Measurement | Exception]:
    """Check workloads on untimed trials, then time them in blocks, each on new inputs.

    In a block, each workload is sampled `rounds` times, in a new order each time. When a workload
    fails, the others go on.
    """
    results: dict[Sampler, Measurement | Exception] = {}

    def each(step: Callable[[Sampler], Measurement | None]) -> None:
        remaining = [sampler for sampler in samplers if sampler not in results]
        for sampler in random.Random().sample(remaining, len(remaining)):
            try:
                if measurement := step(sampler):
                    results[sampler] = measurement
            except Exception as error:
                results[sampler] = error
                sampler.gate.clock.abandon()
                if len(results) < len(samplers) and (fault := _repair(fixture)):
                    results.update({s: fault for s in samplers if s not in results})
                    return
            finally:
                fixture.settings.restore()

    def check(trials: Iterator[Trial]) -> None:
        while len(results) < len(samplers) and (trial := next(trials, None)):
            each(methodcaller("check_untimed", trial))

    drawn = fixture.operands.trial
    each(methodcaller("check_first", drawn))
    check(fixture.untimed(drawn))
    settle()
    for _ in range(BLOCKS):
        if len(results) == len(samplers):
            break
        drawn = fixture.trials.after(drawn)
        each(methodcaller("start_block", drawn))
        for _ in range(rounds):
            each(methodcaller("sample", seconds / BLOCKS / rounds))
        if rounds == 1 and all(s.has_long_calls(seconds) for s in samplers if s not in results):
            break  # the first block's inputs were new already
    check(fixture.after_timing())
    each(methodcaller("finish"))
    return [results[sampler] for sampler in samplers]


def _repair(fixture: Fixture) -> Exception | None:
    """Undo what a failed workload did to the buffers. Return an error if that is impossible."""
    try:
        fixture.operands.repair()
    except Exception as error:  # an illegal address, for example, ends a whole CUDA context
        return Unavailable(f"another function's fault left the device unusable: {error}")
    return None
