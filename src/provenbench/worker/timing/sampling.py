"""The protocol within one process, for a sweep's case or for the functions of `bench`."""

import random
import statistics
import time
from collections.abc import Callable, Sequence

from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import DEVICE_TURNS, Measurement
from provenbench.model.workload import Unavailable, Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.timing.memory_use import MemoryUse
from provenbench.worker.timing.sampler import Sampler, settle

BLOCKS = 2
PAIRED_TURN_S = 0.005
"""Short enough that both sides of a pair meet the same machine."""

AwaitTurn = Callable[[float], float]
"""Takes the seconds sampled so far, waits for the next turn, and returns its order's `progress`."""


class SelfTimed(Workload):
    """A shipped workload around a program, which reports its own times."""

    def measure(self) -> Measurement:
        """Run the program once and check its answer. The result must have an `about`."""
        raise NotImplementedError


def set_up(workload: Workload, backend: Backend) -> float:
    """Call the workload's `setup`, and return how long it took, in ms."""
    workload.device = backend
    start = time.perf_counter()
    workload.setup(backend)
    return (time.perf_counter() - start) * 1e3


def measure(
    workload: Workload,
    backend: Backend,
    protocol: ResolvedProtocol,
    seed: int,
    wait: AwaitTurn | None = None,
) -> Measurement:
    """Set up and time one workload."""
    clock, memory = backend.new_clock(), MemoryUse(backend)
    with memory.keeping():
        setup_ms = set_up(workload, backend)
    fixture = Fixture(workload, backend, seed, cold=protocol["cache"] == "cold")
    sampler = Sampler(workload, fixture, clock, memory, warm_up=protocol["rehearse"])
    (result,) = interleave(fixture, [sampler], protocol["seconds"], wait=wait)
    if isinstance(result, Exception):
        raise result
    if failure := fixture.trials.reference.cpu_failure:
        raise TypeError(f"`reference` must run on the CPU too, to check the device's: {failure}")
    if wait:
        result["turns"] = {"time": [statistics.median(turn.wall_ms) for turn in sampler.rounds]}
        if all(turn.device_ms for turn in sampler.rounds):
            result["turns"][DEVICE_TURNS] = [statistics.median(t.device_ms) for t in sampler.rounds]
    return result | {"setup_ms": setup_ms, "seed": seed}


def interleave(
    fixture: Fixture,
    samplers: Sequence[Sampler],
    seconds: float,
    rounds: int = 1,
    wait: AwaitTurn | None = None,
) -> list[Measurement | Exception]:
    """Check workloads on untimed trials, then time them in blocks, each on new inputs.

    A block has so many `rounds`, each in a new order. A workload that fails leaves the others.
    With `wait`, a round is a turn between those of another process.
    """
    results: dict[Sampler, Measurement | Exception] = {}

    def each(step: Callable[..., Measurement | None], *arguments: object) -> None:
        remaining = [sampler for sampler in samplers if sampler not in results]
        for sampler in random.Random().sample(remaining, len(remaining)):
            try:
                if measurement := step(sampler, *arguments):
                    results[sampler] = measurement
            except Exception as error:
                results[sampler] = error
                if len(results) < len(samplers) and (fault := _repair(fixture)):
                    results.update({other: fault for other in samplers if other not in results})
                    return

    def next_turn() -> float:
        return wait(samplers[0].spent_s) if wait else 1

    drawn = fixture.operands.trial
    each(Sampler.check_first, drawn)
    for trial in fixture.trials.untimed(drawn) if len(results) < len(samplers) else ():
        each(Sampler.check_untimed, trial)
    settle()
    for block in range(1, BLOCKS + 1):
        if len(results) == len(samplers):
            break
        next_turn()
        drawn = fixture.trials.after(drawn)
        each(Sampler.start_block, drawn)
        if wait:
            progress = 0.0
            while progress < block / BLOCKS and not results:
                progress = next_turn()
                each(Sampler.sample, PAIRED_TURN_S)
            continue
        for _ in range(rounds):
            each(Sampler.sample, seconds / BLOCKS / rounds)
        if rounds == 1 and all(_has_long_calls(s, seconds) for s in samplers if s not in results):
            break  # the first block's inputs were new already
    next_turn()
    each(Sampler.finish)
    return [results[sampler] for sampler in samplers]


def _repair(fixture: Fixture) -> Exception | None:
    try:
        fixture.operands.repair()
    except Exception as error:  # an illegal address, for one, ends a whole CUDA context
        return Unavailable(f"another function's fault left the device unusable: {error}")
    return None


def _has_long_calls(sampler: Sampler, seconds: float) -> bool:
    return sampler.spent_s > max(2 * seconds, 0.2) and len(sampler.rounds[0].wall_ms) <= 2
