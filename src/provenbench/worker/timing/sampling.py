"""Times one case in one process. Every timed call is checked."""

import ast
import contextlib
import inspect
import math
import numbers
import statistics
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from provenbench.files.digests import digest
from provenbench.model.axes import Value
from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import Description, Measurement
from provenbench.model.workload import Workload, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate.calls import Gate
from provenbench.worker.gate.trials import Trial, Trials
from provenbench.worker.timing import caches, repeats

BLOCKS = 2
MOST_CALLS_PER_S = 5000
LONG_CALL_MS = 20
"""Above this, reading the device's clock adds nothing that matters to a call's wall time."""
CACHED_RATIO = 1.5


@dataclass
class _Samples:
    wall_ms: list[float] = field(default_factory=list)
    device_ms: list[float] = field(default_factory=list)
    fresh_ms: list[float] = field(default_factory=list)
    """Each block's first call, whose inputs the workload had never seen."""
    parts_ms: dict[str, list[float]] = field(default_factory=dict)

    def add(self, wall_ms: float, workload: Workload) -> None:
        self.wall_ms.append(wall_ms)
        for name, ms in workload.timed_parts().items():
            self.parts_ms.setdefault(f"part:{name}", []).append(float(ms))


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


def describe(workload: Workload, backend: Backend, notes: list[str]) -> Description:
    """Return the part of a record's description that every Python workload has."""
    details: dict[str, Value] = {str(n): str(value) for n, value in workload.details().items()}
    if fault := backend.clock_fault:
        details["device_clock"] = "dropped"
        notes = [*notes, f"the device's clock cannot be true ({fault}), so its times are dropped"]
    return {
        "flops": _number(workload.flops()),
        "bytes": _number(workload.bytes()),
        "operations": _number(workload.operations()),
        "columns": {str(n): _plain(v) for n, v in workload.extra_columns().items()},
        "details": details,
        "notes": notes,
        **backend.facts(),
    }


def _plain(number: Any) -> float:
    if not math.isfinite(number):
        raise ValueError(f"an extra column must be a finite number, not {number}")
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def measure(
    workload: Workload, backend: Backend, protocol: ResolvedProtocol, seed: int
) -> Measurement:
    """Check the workload on untimed trials, then time it in blocks, each on new inputs."""
    seconds, cold = protocol["seconds"], protocol["cache"] == "cold"
    setup_ms = set_up(workload, backend)
    trials = Trials(workload, seed)
    drawn = trials.draw()
    gate = Gate(workload, backend, trials, drawn, cold=cold)
    first_call_ms = _check_untimed(gate, backend, drawn)
    for trial in trials.untimed(drawn):
        _check_untimed(gate, backend, trial)

    settle()
    samples, spent_s = _Samples(), 0.0
    for _ in range(BLOCKS):
        drawn = trials.after(drawn)
        gate.load(drawn)
        spent_s += _block(gate, workload, backend, seconds / BLOCKS, samples, protocol["rehearse"])
        if spent_s > 2 * seconds and len(samples.wall_ms) <= 2 and spent_s > 0.2:
            break  # the calls are long, and the first block's inputs were new already

    notes = []
    if gate.staged:
        notes.append("operands are copied to and from its own layouts outside the clock")
    if drawn.shares_memory:
        notes.append("inputs that are views of the same memory each get memory of their own")
    if trials.repeating:
        _check_untimed(gate, backend, trials.unseen())
        notes.append(
            "`inputs` gives the same values each time, so a cached answer is harder to see"
        )
    repeats_ms = [ms for ms in samples.wall_ms if ms not in samples.fresh_ms] or samples.wall_ms
    if trials.repeating or min(samples.fresh_ms) > 1.25 * statistics.median(repeats_ms):
        _refuse_caching(gate, backend, trials)
    repeat_gain = repeats.gain(gate, backend, trials, statistics.median(samples.wall_ms))
    backend.close()
    return {
        "samples": {"time": samples.wall_ms, **samples.parts_ms},
        "device_ms": samples.device_ms,
        "setup_ms": setup_ms,
        "first_call_ms": first_call_ms,
        "repeat_gain": repeat_gain,
        "error_over_bound": gate.worst,
        "seed": seed,
        "about": {
            **describe(workload, backend, notes),
            "cache": caches.state(backend, workload.bytes() or gate.operand_bytes, cold=cold),
            "bounds": gate.bounds,
            "reference": reference_digest(workload.reference),
            "operands": {name: list(array.shape) for name, array in drawn.arrays.items()},
            "types": sorted({array.dtype.name for array in drawn.arrays.values()}),
        },
    }


def reference_digest(reference: Callable[..., object]) -> str | None:
    """Return a digest of a reference's code, since another reference means other work.

    A shipped one has none: it keeps its meaning across releases.
    """
    with contextlib.suppress(OSError, TypeError, SyntaxError):
        if not reference.__module__.startswith("provenbench.workloads."):
            source = textwrap.dedent(inspect.getsource(reference))
            return digest(ast.unparse(ast.parse(source)))
    return None


def _number(count: Any) -> float | None:
    if count is not None and not 0 <= count < math.inf:
        raise ValueError(f"`flops` and `bytes` must return a finite count, not {count}")
    return None if count is None else float(count)


def _check_untimed(gate: Gate, backend: Backend, trial: Trial) -> float:
    gate.load(trial)
    wall_ms = backend.time(gate.prepare())
    gate.check_outputs()
    gate.check_inputs()
    return wall_ms


def _block(
    gate: Gate,
    workload: Workload,
    backend: Backend,
    seconds: float,
    samples: _Samples,
    warm_up: bool,
) -> float:
    """Call the workload on one set of inputs for `seconds`. Return the time that it took."""
    wall_ms = backend.time(gate.prepare())
    gate.check_outputs()  # the reference runs here
    samples.add(wall_ms, workload)
    samples.fresh_ms.append(wall_ms)
    long_calls = wall_ms > LONG_CALL_MS
    if gate.trial.is_large:
        settle()

    start = time.perf_counter() - wall_ms / 1e3
    for call in range(max(2, int(seconds * MOST_CALLS_PER_S))):
        if call >= (1 if long_calls else 2) and time.perf_counter() - start > seconds:
            break
        if warm_up and not long_calls:
            gate.warm_up()
        if backend.has_clock and (long_calls or call % 8 == 1):
            wall_ms, device_ms = backend.time_on_device(gate.prepare(), hold=not long_calls)
            if 0 < device_ms <= wall_ms:
                samples.device_ms.append(device_ms)
            if long_calls:
                samples.add(wall_ms, workload)
        else:
            samples.add(backend.time(gate.prepare()), workload)
        gate.check_outputs()
    spent_s = time.perf_counter() - start
    gate.check_inputs()
    return spent_s


def settle() -> None:
    """Wait for this process's other threads to rest.

    After a reference, a BLAS's threads spin. They would take cores from a CPU device, and not from
    the BLAS that it is being compared with.
    """
    give_up = time.perf_counter() + 0.3
    while time.perf_counter() < give_up:
        used_s = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used_s < 0.001:
            return


def _refuse_caching(gate: Gate, backend: Backend, trials: Trials) -> None:
    """Raise Wrong if the workload is fast only on inputs that it has seen.

    A CPU's branch predictor has the same effect, but it can be made to forget, and a cache cannot.
    """
    ratio = _gain_on_seen(gate, backend, trials, lambda: None)
    if ratio and backend.on_host:
        ratio = _gain_on_seen(gate, backend, trials, repeats.scramble_predictor)
    if ratio:
        raise Wrong(
            f"it is {ratio:.3g} times faster on inputs that it has seen: "
            "its results are cached, and the time is not that of computing them"
        )


def _gain_on_seen(
    gate: Gate, backend: Backend, trials: Trials, before_call: Callable[[], None]
) -> float | None:
    """Return how many times faster calls on seen inputs are, if they steadily are.

    A block's first call is slow for honest reasons too: cold caches, sleeping threads. So this
    times unseen inputs between two calls on seen ones, with the same steps before all three.
    """

    def call_ms(trial: Trial) -> float:
        before_call()
        gate.load(trial)
        return backend.time(gate.prepare())

    slower: list[float] = []
    alike = 0
    while alike < 3:
        seen, unseen = gate.trial, trials.unseen()
        call_ms(seen)
        before_ms, unseen_ms, after_ms = call_ms(seen), call_ms(unseen), call_ms(unseen)
        ratio = unseen_ms / max(before_ms, after_ms)
        if ratio > CACHED_RATIO:
            slower.append(ratio)
        else:
            alike += 1
        if len(slower) == 7:
            return statistics.median(slower)
    return None
