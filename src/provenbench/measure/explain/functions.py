"""Profiles the functions of `bench` in the calling process, where they were timed."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from provenbench.analysis.profiles.breakdown import ProfiledSide
from provenbench.analysis.profiles.explanation import Explanation, explained
from provenbench.files.disk import scratch_folder
from provenbench.measure import in_process
from provenbench.measure.draft import Draft
from provenbench.measure.engine import WARM_UP, Round, measure
from provenbench.measure.explain import tools
from provenbench.measure.explain.profiling import LEAST_ROUNDS
from provenbench.measure.explain.spying import SpyPlan
from provenbench.model.measurement import Measurement, Outcome
from provenbench.model.profile import ProfilerName, Profiling
from provenbench.study.config import resolved_protocol
from provenbench.worker.failures import failure_of
from provenbench.worker.functions import BenchTask
from provenbench.worker.profiling import profiler_for
from provenbench.worker.timing.sampler import Sampler

DEFAULT_S = 4.0
"""For each function."""
_TIMING_SHARE, _PROFILING_SHARE, _MOST_TRACED_PASSES = 0.02, 0.12, 5
"""The shares of a function's time for which one pass times it, and profiles it."""


def explain_functions(
    functions: Mapping[str, Callable[..., object]],
    task: BenchTask,
    cache: Literal["warm", "cold"],
    seconds: float | None,
    calls_ms: Sequence[float],
) -> list[Explanation]:
    """Explain each function against the first, or the only function by itself.

    `calls_ms` has the time of each function's call.
    """
    each_s = seconds / len(functions) if seconds else DEFAULT_S
    protocol = resolved_protocol() | {"seconds": _TIMING_SHARE * each_s, "cache": cache}
    protocol["short_rounds"] = False
    host = in_process.Host(protocol, None)
    with host.drafted(list(functions), task) as (cases, backend), scratch_folder() as folder:
        profiler, plan = tools.usual_profiler(cases[0]), SpyPlan(calls_ms)
        tools.lend(profiler, folder)
        executor = _Profiling(cases, functions, task, backend, host)
        executor.tools = folder
        policy = _ForPasses(each_s * len(cases), profiler, plan, executor)
        records = list(measure(cases, executor, policy))
    named = zip(functions, records, cases, strict=True)
    sides = [ProfiledSide(name, record, profiler, case.profiles) for name, record, case in named]
    pairs = [explained(other.name, [sides[0], other], {}) for other in sides[1:]]
    return pairs or [explained(sides[0].name, sides, {})]


class _Profiling(in_process.InProcess):
    """Profiles each function after it was timed, in each pass. A pass stands in for a process."""

    asked: Profiling
    tools: Path

    def outcome_of(self, sampler: Sampler, result: Measurement | Exception) -> Outcome:
        outcome = super().outcome_of(sampler, result)
        if outcome["status"] != "ok":
            return outcome
        try:
            profiler = profiler_for(self.asked, self.backend, sampler.gate.clock, self.tools)
            sampler.gate.load(sampler.gate.trial)  # another function has used the buffers since
            outcome["measurement"]["profile"] = sampler.profile(profiler)
        except Exception as error:
            return failure_of(error)
        return outcome


@dataclass(frozen=True)
class _ForPasses:
    """The stopping policy of `bench`'s profile."""

    seconds: float
    profiler: ProfilerName
    plan: SpyPlan
    executor: _Profiling

    def rounds(self, cases: Sequence[Draft]) -> Iterator[Round]:
        deadline, is_spied = time.monotonic() + self.seconds, self.profiler == "py-spy"
        profiling_s = _PROFILING_SHARE * min(self.seconds / len(cases), 3 * DEFAULT_S)
        for number in itertools.count(WARM_UP + 1):
            traced = Profiling(profiler=self.profiler, seconds=profiling_s)
            self.executor.asked = self.plan.next_round(profiling_s) if is_spied else traced
            yield Round(number, cases)
            if any(case.failure for case in cases):
                return
            if is_spied:
                self.plan.review(number, [case.profiles for case in cases])
            is_over = time.monotonic() > deadline or not (is_spied or number < _MOST_TRACED_PASSES)
            if is_over and len(cases[0].profiles) >= LEAST_ROUNDS:
                return

    def finished_by(self, case: Draft) -> Sequence[Draft]:
        return []
