"""Measures the functions of `bench` with a sweep's gate, clocks and statistics.

There is one process, so short rounds in changing order stand in for a sweep's processes.
"""

import contextlib
import secrets
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from provenbench.analysis.compare.process_pairs import Timing
from provenbench.analysis.compare.ratios import ClockName
from provenbench.analysis.compare.side_by_side import Timed
from provenbench.analysis.summary import rows_of, summarise_cells, work_cells
from provenbench.model.disturbance import STAYED_DISTURBED, TOLERATED, is_disturbed, share_of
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
from provenbench.worker.timing.turns import Samples

_ROUNDS = 5  # in each block
_LEAST_ROUNDS = 6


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
    notes = map(_notes, samplers, outcomes)
    return list(map(Timed, functions, rows, notes, map(_timings, samplers)))


def _is_disturbed(samples: Samples) -> bool:
    return is_disturbed(samples.losses.lost, TOLERATED)


def _kept_rounds(sampler: Sampler) -> list[Samples]:
    """Set disturbed rounds aside, but for the least disturbed if too few would stay."""
    ranked = sorted(sampler.rounds, key=lambda samples: share_of(samples.losses.lost))
    return ranked[:_LEAST_ROUNDS] + [s for s in ranked[_LEAST_ROUNDS:] if not _is_disturbed(s)]


def _timings(sampler: Sampler) -> dict[ClockName, dict[int, Timing]]:
    def timing(times: list[float], samples: Samples) -> Timing:
        median = statistics.median(times)
        return Timing([median], median, share_of(samples.losses.lost), _is_disturbed(samples))

    rounds = list(enumerate(sampler.rounds))
    return {
        "wall": {number: timing(s.wall_ms, s) for number, s in rounds},
        "device": {number: timing(s.device_ms, s) for number, s in rounds if s.device_ms},
    }


def _close(sampler: Sampler) -> None:
    with contextlib.suppress(Exception):  # the rows say so if the device has failed
        sampler.gate.close()


def _measured_cells(
    sampler: Sampler, measurement: Measurement, cpu_failure: str | None
) -> dict[str, object]:
    rounds = _kept_rounds(sampler)
    cells: dict[str, object] = {
        "status": "unverified" if cpu_failure else "ok",
        "reason": cpu_failure
        and f"the reference runs only on the device, which cannot vouch for itself ({cpu_failure})",
        "samples": [samples.wall_ms for samples in rounds],
        "details": measurement["about"]["details"],
        "error_over_bound": measurement["error_over_bound"],
        "peak_memory_bytes": measurement["peak_memory_bytes"],
        "to_ms": 1,
    }
    if all(samples.device_ms for samples in rounds):
        cells["device_ms"] = [samples.device_ms for samples in rounds]
    return cells | work_cells(measurement["about"])


def _notes(sampler: Sampler, outcome: Measurement | Exception) -> list[str]:
    if isinstance(outcome, Exception):
        return []
    notes = list(outcome["about"]["notes"])
    if any(map(_is_disturbed, _kept_rounds(sampler))):
        notes.append(STAYED_DISTURBED)
    if outcome["lowered_clock"]:
        notes.append(f"{LOWERED_CLOCK} in some rounds")
    if (gain := outcome["repeat_gain"] or 1) >= FLATTERING_GAIN:
        notes.append(
            f"repeated inputs flatter it: a call on new ones takes {gain:.1f} times as long"
        )
    return notes
