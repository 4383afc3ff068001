"""Measures the functions of `bench` with a sweep's gate, clocks and statistics.

There is one process, so short rounds in changing order stand in for a sweep's processes.
"""

import contextlib
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from provenbench.analysis.compare.side_by_side import Timed
from provenbench.analysis.summary import rows_of, summarise_cells, work_cells
from provenbench.model.measurement import FLATTERING_GAIN, LOWERED_CLOCK, Measurement
from provenbench.model.workload import Skip
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.probe import now
from provenbench.worker.functions import Task, TaskFunction, backend_for
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.supervision.process import failure_of
from provenbench.worker.timing.memory_use import MemoryUse
from provenbench.worker.timing.sampler import Sampler
from provenbench.worker.timing.sampling import interleave

_ROUNDS = 5  # in each block


def measure_functions(
    functions: Mapping[str, Callable[..., Any]],
    task: Task,
    seconds: float,
    cache: Literal["warm", "cold"],
) -> list[Timed]:
    workloads = [TaskFunction(function, task) for function in functions.values()]
    with contextlib.ExitStack() as stack:
        try:
            backend = stack.enter_context(backend_for(task.draw(np.random.default_rng())))
            fixture = Fixture(workloads[0], backend, secrets.randbits(53), cold=cache == "cold")
        except Skip as skip:
            raise ValueError(f"these inputs cannot be used here: {skip}") from None
        device, driver = backend.identity()
        samplers = [
            Sampler(w, fixture, backend.new_clock(), MemoryUse(backend), warm_up=True)
            for w in workloads
        ]
        for sampler in samplers:
            stack.callback(_close, sampler)
        outcomes = interleave(fixture, samplers, seconds, _ROUNDS)

    shared = {
        "device": device or machine_facts(Path.cwd())["cpu"]["model"],
        "driver": driver,
        "date": now(),
    }
    shared |= {"unit": "ms", "better": "lower"}
    cells: list[dict[str, object]] = []
    for sampler, outcome in zip(samplers, outcomes, strict=True):
        cells.append({**shared, "details": {}, "medians": (), "device_medians": ()})
        if isinstance(outcome, Exception):
            cells[-1] |= failure_of(outcome)
        else:
            cells[-1] |= _measured_cells(sampler, outcome, fixture.trials.reference.cpu_failure)
    rows = rows_of(summarise_cells(cells))
    return list(map(Timed, functions, rows, map(_notes, outcomes)))


def _close(sampler: Sampler) -> None:
    with contextlib.suppress(Exception):  # the rows say so if the device has failed
        sampler.gate.close()


def _measured_cells(
    sampler: Sampler, measurement: Measurement, cpu_failure: str | None
) -> dict[str, object]:
    cells: dict[str, object] = {
        "status": "unverified" if cpu_failure else "ok",
        "reason": cpu_failure
        and f"the reference runs only on the device, which cannot vouch for itself ({cpu_failure})",
        "samples": [samples.wall_ms for samples in sampler.rounds],
        "details": measurement["about"]["details"],
        "error_over_bound": measurement["error_over_bound"],
        "peak_memory_bytes": measurement["peak_memory_bytes"],
        "to_ms": 1,
    }
    if all(samples.device_ms for samples in sampler.rounds):
        cells["device_ms"] = [samples.device_ms for samples in sampler.rounds]
    return cells | work_cells(measurement["about"])


def _notes(outcome: Measurement | Exception) -> list[str]:
    if isinstance(outcome, Exception):
        return []
    notes = list(outcome["about"]["notes"])
    if outcome["lowered_clock"]:
        notes.append(f"{LOWERED_CLOCK} in some rounds")
    if (gain := outcome["repeat_gain"] or 1) >= FLATTERING_GAIN:
        notes.append(
            f"repeated inputs flatter it: a call on new ones takes {gain:.1f} times as long"
        )
    return notes
