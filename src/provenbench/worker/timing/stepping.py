"""Gates and times a `Stateful` workload in one process.

A long run drifts from any reference, so single steps are checked, each from the state that the
workload really had: the first few, and one after the end of every timed run.
"""

import contextlib
import functools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import Measurement
from provenbench.model.workload import Stateful, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.memory import MemoryUse
from provenbench.worker.gate.references import widened
from provenbench.worker.profiling import profiler_for
from provenbench.worker.timing import energy
from provenbench.worker.timing.clocks import NEGLIGIBLE_LAUNCH, Clock
from provenbench.worker.timing.describing import describe, reference_digest
from provenbench.worker.timing.sampler import settle
from provenbench.worker.timing.sampling import Duties, set_up
from provenbench.worker.timing.scheduling import Losses

FIRST_STEPS = 3
Arrays = dict[str, NDArray[Any]]


def measure(
    workload: Stateful, backend: Backend, protocol: ResolvedProtocol, duties: Duties
) -> Measurement:
    """Set up a stateful workload, and time whole runs of it."""
    if protocol["cache"] == "cold":
        raise ValueError("a stateful run keeps its data where it likes; say `cache: warm`")
    clock, memory, held = backend.new_clock(), MemoryUse(backend), True
    with memory.keeping():
        setup_ms = set_up(workload, backend)
    gate, length = _StepGate(workload, clock), workload.length()
    with memory.peaking():
        gate.check_first_steps()
    whole_run = functools.partial(workload.advance, length)
    wall_ms: list[float] = []
    device_ms: list[float] = []
    began, losses = time.perf_counter(), Losses()
    while not wall_ms or time.perf_counter() - began < protocol["seconds"]:
        workload.start()
        settle()
        with losses.watching():
            run = clock.read(whole_run)  # too many launches for a hold
        wall_ms.append(run.wall_ms)
        if 0 < run.device_ms <= run.wall_ms:
            device_ms.append(run.device_ms)
            held &= backend.on_host or run.launch_ms < NEGLIGIBLE_LAUNCH * run.wall_ms
        columns = gate.check_run(length)
    clock.close()
    about = describe(workload, backend, clock, list(workload.notes), held=held)
    about["columns"] |= {"steps": length, **{n: float(v) for n, v in columns.items()}}
    about["work"] = length * workload.work_per_step(), workload.unit_of_work
    about["reference"] = reference_digest(workload.reference_step)
    measurement: Measurement = {
        "samples": {"time": wall_ms},
        "device_ms": device_ms,
        "setup_ms": setup_ms,
        "lost": losses.lost,
        "error_over_bound": gate.worst,
        "peak_memory_bytes": memory.bytes,
        "about": about | {"bounds": gate.bounds},
    }
    if duties.energy_of and not backend.on_host:
        repeatable = energy.Repeatable(whole_run, workload.start)
        measurement["energy_j"] = energy.energy_j(duties.energy_of, repeatable, clock, min(wall_ms))
    if asked := duties.profiling:
        with contextlib.closing(profiler_for(asked, backend, clock, duties.tools)) as profiler:
            while not profiler.is_done:
                workload.start()
                profiler.time(whole_run)
                gate.check_run(length)
            measurement["profile"] = profiler.profile()
    return measurement


class _StepGate:
    """Checks single steps against `reference_step`."""

    def __init__(self, workload: Stateful, clock: Clock) -> None:
        self._workload, self._clock = workload, clock
        self.bounds: dict[str, float] = {}
        self.worst = 0.0
        self._explained: Arrays = {}
        """A state whose NaNs and infinities all came from checked steps."""

    def state(self) -> Arrays:
        return {name: np.array(value) for name, value in self._workload.state().items()}

    def check_first_steps(self) -> None:
        """Check the first steps one at a time, and that one call for all of them agrees."""
        workload = self._workload
        workload.start()
        first = state = self.state()
        for number in range(FIRST_STEPS):
            state = self.check_step(number, state)
        workload.start()
        self._clock.time(lambda: workload.advance(FIRST_STEPS))
        together, purpose = self.state(), f"{FIRST_STEPS} steps in one call differ from single ones"
        for name in self.bounds:
            self._judge(name, together[name], widened(state[name]), first.get(name), purpose)
        self._explained = state

    def check_run(self, length: int) -> Mapping[str, float]:
        """Check the state that a whole run has left, and return the workload's columns for it."""
        final = self.state()
        columns = self._workload.converged({name: widened(array) for name, array in final.items()})
        self.check_step(length, final)
        self._check_non_finite(length, final)
        return columns

    def _check_non_finite(self, length: int, final: Arrays) -> None:
        """Check the steps in which a run's NaNs and infinities arose, by taking the run again.

        A step's reference starts from the workload's state, so it would carry a fault's NaNs on.
        """
        if not self._newly_non_finite(self._explained, final):
            return
        self._workload.start()
        state = self.state()
        for number in range(length):
            before, state = state, self._step()
            if self._newly_non_finite(before, state):
                self._judge_step(number, before, state)
        self._explained = state
        if name := self._newly_non_finite(state, final):
            raise Wrong(f"a whole run leaves NaN or infinity in `{name}`, and single steps do not")

    def _newly_non_finite(self, before: Arrays, after: Arrays) -> str | None:
        """Name a checked array with an element that has become NaN or infinite."""
        for name in self.bounds:
            old, new = (np.flatnonzero(~np.isfinite(s.get(name, 0))) for s in (before, after))
            if not np.isin(new, old).all():
                return name
        return None

    def check_step(self, number: int, before: Arrays) -> Arrays:
        after = self._step()
        self._judge_step(number, before, after)
        return after

    def _step(self) -> Arrays:
        self._clock.time(lambda: self._workload.advance(1))
        return self.state()

    def _judge_step(self, number: int, before: Arrays, after: Arrays) -> None:
        wide = ({name: widened(array) for name, array in s.items()} for s in (before, after))
        expected = self._workload.reference_step(number, *wide)
        if not expected or expected.keys() - after.keys():
            raise TypeError("`reference_step` must return some of the state's arrays, by name")
        for name, want in expected.items():
            self._judge(name, after[name], np.asarray(want), before.get(name), f"step {number + 1}")

    def _judge(self, name: str, got: Any, want: Any, before: Any, purpose: str) -> None:
        """Check an array relative to its change, since an update is tiny beside the values."""
        if got.shape != want.shape:
            raise ValueError(f"the reference's `{name}` must have the shape {got.shape}")
        if got.dtype.kind not in "fc":
            self.bounds[name] = 0.0
            if not np.array_equal(got, want):
                raise Wrong(f"{purpose}: `{name}` must match exactly")
            return
        tolerance, terms = self._workload.step_tolerance(name), self._workload.terms()
        bound = self.bounds[name] = accuracy.bound_for(got.dtype, tolerance, terms)
        try:
            finite = accuracy.require_same_non_finite(name, *np.atleast_1d(got, want))
        except Wrong as wrong:
            raise Wrong(f"{purpose}: {wrong}") from None
        if finite.size and not finite.any():
            raise Wrong(
                f"{purpose}: `{name}` cannot be checked, since the reference is NaN or infinite "
                "in every element"
            )
        is_unchanged = before is not None and np.array_equal(got, before, equal_nan=True)
        start = 0 if before is None else np.nan_to_num(widened(before), posinf=0, neginf=0)
        if not finite.all():
            got, want, start = (np.where(finite, values, 0) for values in (got, want, start))
        change, error = (float(np.linalg.norm(np.ravel(v))) for v in (want - start, got - want))
        rounding = float(np.finfo(got.dtype).eps * np.linalg.norm(np.ravel(want)))
        if rounding > 0.5 * change > 0 and is_unchanged:
            raise Wrong(f"{purpose}: `{name}` did not change, or its type cannot hold the change")
        share = error / (bound * change + rounding) if error else 0.0
        if not share <= 1:
            raise Wrong(
                f"{purpose}: `{name}` is off by {error / (change or 1):.3g} of its change, "
                f"where {bound:.2g} is allowed"
            )
        self.worst = max(self.worst, share)
