"""Measures the functions of `bench` with a sweep's gate, clocks and statistics."""

import contextlib
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from provenbench.analysis.compare.in_rounds import timed_of
from provenbench.analysis.compare.side_by_side import Timed
from provenbench.model.workload import Skip
from provenbench.provenance.machine import machine_facts
from provenbench.worker.functions import Task, TaskFunction, backend_for
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.settings import Settings, process_settings, thread_pools
from provenbench.worker.timing.memory_use import MemoryUse
from provenbench.worker.timing.sampler import Sampler, Subject
from provenbench.worker.timing.sampling import ROUNDS, in_rounds, interleave


def measure_functions(
    functions: Mapping[str, Callable[..., Any]],
    task: Task,
    seconds: float,
    cache: Literal["warm", "cold"],
) -> list[Timed]:
    workloads = [TaskFunction(function, task) for function in functions.values()]
    with contextlib.ExitStack() as stack:
        thread_pools.cache_clear()  # the caller may have loaded a library since the last call
        stack.callback(Settings(process_settings()).restore)
        try:
            backend = stack.enter_context(backend_for(task.draw(np.random.default_rng())))
            seed = secrets.randbits(53)
            fixture = Fixture(workloads[0], backend, seed, cold=cache == "cold", varies=True)
        except Skip as skip:
            raise ValueError(f"these inputs cannot be used here: {skip}") from None
        device, driver = backend.identity()
        subjects = [Subject(w, fixture, backend.new_clock(), MemoryUse(backend)) for w in workloads]
        samplers = [Sampler(subject, warm_up=True) for subject in subjects]
        for sampler in samplers:
            stack.callback(_close, sampler)
        results = list(map(in_rounds, samplers, interleave(fixture, samplers, seconds, ROUNDS)))
    failure = fixture.trials.reference.cpu_failure
    unverified = failure and (
        f"the reference runs only on the device, which cannot vouch for itself ({failure})"
    )
    device = device or machine_facts(Path.cwd())["cpu"]["model"]
    return timed_of(functions, results, device, driver, unverified)


def _close(sampler: Sampler) -> None:
    with contextlib.suppress(Exception):  # the rows say so if the device has failed
        sampler.gate.close()
