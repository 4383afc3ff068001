"""Takes one workload's samples. Every timed call is checked."""

import contextlib
import functools
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from provenbench.model.measurement import Measurement
from provenbench.model.profile import Profile
from provenbench.model.workload import Workload, Wrong
from provenbench.worker.gate.answers import Unstable
from provenbench.worker.gate.calls import Gate, refuse_cached_results
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.layouts import format_name
from provenbench.worker.gate.memory import MemoryUse, cache_state
from provenbench.worker.gate.references import is_large
from provenbench.worker.gate.trials import Trial
from provenbench.worker.profiling import CallProfiler
from provenbench.worker.timing.clocks import Clock, DeviceTimer
from provenbench.worker.timing.describing import describe, reference_digest
from provenbench.worker.timing.scheduling import thread_waited_s
from provenbench.worker.timing.turns import Samples, SpeedWatch

BLOCKS = 2
"""The timing is split into this many blocks, each of which starts with new inputs."""
MOST_CALLS_PER_S = 5000
LONG_CALL_MS = 20
"""Above this, reading the device's clock adds nothing that matters to a call's wall time."""
SHORT_GPU_CALL_MS = 1
"""Above this, a check on the device leaves nothing that a warm-up call need undo."""
HOST_DEVICE_STRIDE = 8
"""On a CPU, one call in this many is timed on the device's clock."""
# A CPU's branch predictor learns tens of thousands of branches that depend on the data, which
# speeds up only a repeat on the same inputs. A longer call, or one on more data, has too many.
LEARNABLE_CALL_MS = 5
LEARNABLE_OPERANDS_BYTES = 2**20
TINY_CALL_MS = 0.2
WARM_UPS_AFTER_A_DRAW = 5
"""For a tiny call. After only one, it still takes a tenth longer than in a loop of repeats."""
_COLD_RATIO, _COLD_MS = 5, 0.2
_random = random.Random()  # a workload may seed the module's generator


class Subject(NamedTuple):
    """A workload, with what checks and times it."""

    workload: Workload
    fixture: Fixture
    clock: Clock
    memory: MemoryUse
    gate: type[Gate] = Gate


class Sampler:
    """Measures one workload. The public methods are its steps, in order."""

    _least_calls = 2

    def __init__(self, subject: Subject, *, warm_up: bool) -> None:
        workload, fixture, clock, memory, gate = subject
        self._workload, self._fixture = workload, fixture
        self._memory, self._warm_up = memory, warm_up
        self._backend, self._clock = fixture.backend, clock
        self.gate = gate(workload, fixture, clock)
        self._timer = DeviceTimer(clock, is_gpu=not fixture.backend.on_host)
        self._watch = SpeedWatch((lambda: None) if fixture.backend.on_host else clock.speed)
        self._pending = Samples()
        self._unseen_ms: list[float] = []
        """The times of calls on inputs that the workload had never seen."""
        self._seen_ms: list[float] = []
        self._calls, self._least_ms = 0, math.inf
        self._ill_conditioned_draws = 0
        self.rounds: list[Samples] = []
        self.spent_s = self._waited_s = 0.0

    def check_first(self, trial: Trial) -> None:
        """Make the first calls, which may compile, and find how much memory a call takes."""
        outputs, memory = self._fixture.outputs, self._memory
        returned = (outputs.layouts[name] for name in outputs.returned)
        self.gate.load(trial)
        self._first_call_ms = self._call_within(
            memory.keeping(sum(layout.on_device(layout.nbytes) for layout in returned))
        )
        if memory.bytes is not None:
            memory.add(sum(a.on_device(a.nbytes) for a in self._fixture.operands.layouts.values()))
            self._call_within(memory.peaking())
        self.gate.check_own_allocations()
        self.gate.check_inputs()

    def check_untimed(self, trial: Trial) -> None:
        """Check one call on a trial, and keep no time."""
        self.gate.load(trial)
        if trial.varied:
            self.gate.check_varied()
        else:
            self.gate.call()
            self.gate.check_outputs()
        self.gate.check_inputs()

    def start_block(self, trial: Trial) -> None:
        """Time the first call on new inputs."""
        self.gate.load(trial)
        with self._pending.losses.watching(self._clock.process):
            wall_ms = self.gate.call()
        self.gate.check_outputs()  # the reference runs here
        self.gate.check_inputs()
        self._add(self._pending, wall_ms)
        self._unseen_ms.append(wall_ms)
        self.spent_s += wall_ms / 1e3
        if is_large(trial.inputs) and not self._fixture.trials.reference.runs_on_device:
            settle()

    def sample(self, seconds: float) -> None:
        """Add a round of samples. The block's inputs are loaded before and after."""
        began, last_call = time.perf_counter(), self._calls + int(seconds * MOST_CALLS_PER_S)
        left_s = max(0, seconds - sum(self._pending.wall_ms) / 1e3)
        block_trial = self.gate.trial
        try:
            with self._pending.losses.watching(self._clock.process):
                kept = self._watch.sample(functools.partial(self._turn, last_call), left_s)
        except Exception:
            self._fixture.operands.trial = block_trial  # for the repair to load
            raise
        self.rounds.append(Samples.joined([self._pending, kept]))
        self._pending = Samples()
        self.spent_s += time.perf_counter() - began
        if self.gate.trial is not block_trial:
            self.gate.load(block_trial)
            self._fixture.settings.restore()
        self.gate.check_inputs()

    def profile(self, profiler: CallProfiler) -> Profile:
        """Profile some calls. They get the inputs and the checks that timed calls get."""
        gate, block_trial = self.gate, self.gate.trial
        # Warm-up calls would take most of the samples, and each sample stops the call anyway.
        self._warm_up &= not self._backend.on_host
        with contextlib.closing(profiler):
            while not profiler.is_done:
                replaced = self._prepare_call(Samples())
                gate.call_through(profiler.time)
                self._check_call(replaced)
            profile = profiler.profile()
        gate.check_inputs()
        if gate.trial is not block_trial:
            gate.load(block_trial)
        self._fixture.settings.restore()
        return profile

    def energy_j(self, pci: str | None) -> float | None:
        """Return one call's energy, if the work runs on the card at this address."""
        if not pci or self._backend.on_host:
            return None
        return self.gate.energy_j(pci, self._median_ms)

    def has_long_calls(self, seconds: float) -> bool:
        """Tell whether the first block alone took far longer than the protocol's `seconds`."""
        return self.spent_s > max(2 * seconds, 0.2) and len(self.rounds[0].wall_ms) <= 2

    def finish(self) -> Measurement:
        """Run the checks that need the times, and return all samples as one process's."""
        gate, trials, backend = self.gate, self._fixture.trials, self._backend
        drawn, notes = gate.trial, gate.allowance.notes
        if gate.staged:
            notes.append("operands are copied to and from its own layouts outside the clock")
        if drawn.shares_memory:
            notes.append("inputs that are views of the same memory each get memory of their own")
        if trials.repeating:
            self.check_untimed(trials.unseen())
            notes.append(
                "`inputs` gives the same values each time, so a cached answer is harder to see"
                + (", and the CPU may learn its branches" if self._could_learn() else "")
            )
        is_slow_on_unseen = self._seen_ms and (
            statistics.median_low(self._unseen_ms) > 1.25 * statistics.median(self._seen_ms)
        )
        if trials.repeating or is_slow_on_unseen or gate.is_untrusted:
            refuse_cached_results(gate, self._fixture)
        measurement = self._measurement()
        touched_bytes = self._workload.bytes() or self._fixture.operand_bytes
        measurement["about"] = {
            **describe(self._workload, backend, self._clock, notes, held=self._timer.can_hold),
            "cache": cache_state(backend, touched_bytes, cold=bool(self._fixture.evict)),
            "bounds": gate.bounds,
            "checked_on": "device" if self._fixture.checks else "host",
            "reference": reference_digest(self._workload.reference),
            "operands": {name: list(layout.shape) for name, layout in drawn.layouts.items()},
            "types": sorted({format_name(a.dtype) for a in drawn.layouts.values()}),
        }
        return measurement

    def mean_in(self, rounds: Sequence[Samples]) -> Measurement:
        """Say how far slow calls raise the mean of some rounds, with waiting taken out.

        A round with a slow call is long, and so the most likely to be disturbed. Leaving disturbed
        rounds out would therefore hide exactly those calls. Warm-up calls count too, as the median
        unless they are slower than cold caches can explain.
        """
        median_ms, calls, total_ms = self._median_ms, 0, 0.0
        cold_ms = _COLD_RATIO * median_ms + _COLD_MS
        for samples in rounds:
            warm_up_ms = [ms if ms > cold_ms else median_ms for ms in samples.warm_up_ms]
            times_ms = samples.wall_ms + warm_up_ms
            waited_s = max(0, samples.losses.waited_s - samples.waited_between_s)
            waited_ms = 1e3 * (waited_s + samples.losses.stolen_s)
            total_ms += max(sum(min(ms, median_ms) for ms in times_ms), sum(times_ms) - waited_ms)
            calls += len(times_ms)
        return {"samples": {}, "calls": calls, "mean_over_median": total_ms / calls / median_ms}

    @functools.cached_property
    def _median_ms(self) -> float:
        return statistics.median(Samples.joined(self.rounds).wall_ms) or math.ulp(1)

    def _measurement(self) -> Measurement:
        self._clock.close()
        samples = Samples.joined(self._kept_rounds())
        return self.mean_in(self.rounds) | {
            "samples": {"time": samples.wall_ms, **samples.parts_ms},
            "device_ms": samples.device_ms,
            "first_call_ms": self._first_call_ms,
            "error_over_bound": self.gate.worst,
            "peak_memory_bytes": self._memory.bytes,
            "lost": samples.losses.lost,
            "retaken": samples.retaken,
            "lowered_clock": samples.is_slowed,
        }

    def _kept_rounds(self) -> list[Samples]:
        return self.rounds

    def _reads_device(self) -> bool:
        return self._clock.has_device_time

    def _call_within(self, context: contextlib.AbstractContextManager[None]) -> float:
        def timer(call: Callable[[], object]) -> float:
            with context:
                return self._clock.time(call)

        wall_ms = self.gate.call_through(timer)
        self.gate.check_outputs()
        return wall_ms

    def _turn(self, last_call: int, seconds: float) -> Samples:
        """Call the workload for `seconds`, and until each clock has a sample."""
        gate, timer, samples = self.gate, self._timer, Samples()
        is_long, has_clock = self._least_ms > LONG_CALL_MS, self._reads_device()
        on_both_clocks = functools.partial(timer.time, is_long=is_long)
        stride = HOST_DEVICE_STRIDE if self._backend.on_host else 2
        stop = time.perf_counter() + seconds
        calls, needs_device, on_device = 0, has_clock, False
        self._waited_s = thread_waited_s()
        while (
            calls < (1 if is_long else self._least_calls)
            or not samples.wall_ms
            or needs_device
            or (time.perf_counter() < stop and self._calls < last_call)
        ):
            # Each clock gets one of the first two calls. The others are dealt at random, or a cost
            # that recurs every nth call could always fall on the same clock.
            on_device = not on_device if calls == 1 else not _random.randrange(stride)
            gives_both = is_long and not timer.holds(is_long=is_long)
            reads_device = has_clock and (gives_both or on_device)
            replaced = self._prepare_call(samples)
            wall_ms, device_ms = (
                gate.call_through(on_both_clocks) if reads_device else (gate.call(), None)
            )
            self._waited_s = thread_waited_s()
            if not self._check_call(replaced):
                continue
            if gives_both or not reads_device:
                self._add(samples, wall_ms)
                (self._unseen_ms if replaced else self._seen_ms).append(wall_ms)
            if reads_device:
                needs_device = timer.has_missed and not samples.device_ms
                samples.device_ms += [device_ms] if device_ms else []
            calls, self._calls = calls + 1, self._calls + 1
        self._note_wait_between_calls(samples)
        samples.is_enough = self._calls >= last_call
        return samples

    def _could_learn(self) -> bool:
        """Tell whether the CPU could learn the call's branches from repeats on the same inputs."""
        is_small = self._fixture.operand_bytes <= LEARNABLE_OPERANDS_BYTES
        return self._backend.on_host and is_small and self._least_ms <= LEARNABLE_CALL_MS

    def _prepare_call(self, samples: Samples) -> Trial | None:
        """Warm up, and load new inputs if the CPU could learn the old. Return those it replaced.

        The warm-up is on the old inputs. It comes after the draw, to bring back the code and the
        buffers that the draw and the last reference drove out of the caches.
        """
        gate, fixture = self.gate, self._fixture
        needs_draw = self._could_learn() and not fixture.trials.repeating
        old, new = gate.trial, fixture.trials.draw_for_one_call() if needs_draw else None
        self._note_wait_between_calls(samples)
        longest_ms = SHORT_GPU_CALL_MS if fixture.checks else LONG_CALL_MS
        warm_up_ms = []
        if self._warm_up and self._least_ms <= longest_ms:
            is_tiny = self._least_ms <= TINY_CALL_MS
            warm_up_ms = gate.warm_up(WARM_UPS_AFTER_A_DRAW if new and is_tiny else 1)
        samples.warm_up_ms += warm_up_ms
        if not new:
            return None
        self._seen_ms += [min(warm_up_ms)] if warm_up_ms else []
        gate.load(new)
        return old

    def _note_wait_between_calls(self, samples: Samples) -> None:
        """Note how long this thread has waited for a CPU since its last call."""
        if not self._clock.process:
            samples.waited_between_s += thread_waited_s() - self._waited_s

    def _check_call(self, replaced: Trial | None) -> bool:
        """Check a timed call, and tell whether its time counts.

        Among hundreds of draws, one may put a value within rounding of a threshold or a tie. That
        is no fault of the workload, so the call is dropped and the `replaced` inputs come back.
        """
        try:
            self.gate.check_outputs()
        except (Wrong, Unstable):
            is_rare = self._ill_conditioned_draws < 10 + self._calls
            if not (replaced and is_rare and self.gate.is_rounding_to_blame()):
                raise
            self._ill_conditioned_draws += 1
            self.gate.load(replaced)
            self._fixture.settings.restore()
            return False
        if replaced:
            self.gate.check_inputs()  # the next draw overwrites them
        return True

    def _add(self, samples: Samples, wall_ms: float) -> None:
        samples.wall_ms.append(wall_ms)
        self._least_ms = min(self._least_ms, wall_ms)
        for name, ms in self._workload.timed_parts().items():
            samples.parts_ms.setdefault(f"part:{name}", []).append(float(ms))


def settle() -> None:
    """Wait for this process's other threads to rest.

    After a reference, a BLAS's threads spin. That would slow an OpenCL kernel on the CPU, but not
    the BLAS that the kernel is compared with.
    """
    give_up = time.perf_counter() + 0.3
    while time.perf_counter() < give_up:
        used_s = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used_s < 0.001:
            return
