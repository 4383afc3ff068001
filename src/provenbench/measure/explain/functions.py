"""Profiles the functions of `bench` in the calling process, where they were timed."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from provenbench.analysis.profiles.breakdown import ProfiledSide
from provenbench.analysis.profiles.explanation import Explanation, explained
from provenbench.files.disk import scratch_folder
from provenbench.measure import in_process
from provenbench.measure.draft import Draft
from provenbench.measure.engine import WARM_UP, Round, measure
from provenbench.measure.explain import tools
from provenbench.measure.explain.profiling import LEAST_ROUNDS, py_spy_rate_hz
from provenbench.model.measurement import Measurement, Outcome
from provenbench.model.profile import Profiling
from provenbench.study.config import resolved_protocol
from provenbench.worker.failures import failure_of
from provenbench.worker.functions import BenchTask
from provenbench.worker.profiling import profiler_for
from provenbench.worker.timing.sampler import Sampler

DEFAULT_S = 3.0
"""For each function."""
_TIMING_S, _PROFILING_S, _MOST_TRACED_PASSES = 0.1, 0.4, 5


def explain_functions(
    functions: Mapping[str, Callable[..., object]],
    task: BenchTask,
    cache: Literal["warm", "cold"],
    seconds: float | None,
    longest_ms: float,
) -> list[Explanation]:
    """Explain each function against the first, or the only function by itself.

    `longest_ms` is the time of the slowest function's call.
    """
    protocol = resolved_protocol() | {"seconds": _TIMING_S, "cache": cache, "short_rounds": False}
    drafted = in_process.drafted(list(functions), task, protocol, None)
    with drafted as (cases, backend), scratch_folder() as folder:
        executor = _Profiling(dict(zip(cases, functions.values(), strict=True)), task, backend)
        executor.prepare(cases[0], folder, py_spy_rate_hz(longest_ms))
        is_traced = executor.asked["profiler"] != "py-spy"
        policy = _ForPasses(seconds or DEFAULT_S * len(cases), is_traced)
        records = list(measure(cases, executor, policy))
    first, *others = (
        ProfiledSide(
            name, record, executor.asked["profiler"], {} if case.failure else case.profiles
        )
        for name, case, record in zip(functions, cases, records, strict=True)
    )
    pairs = [explained(other.name, [first, other], {}) for other in others]
    return pairs or [explained(first.name, [first], {})]


class _Profiling(in_process.InProcess):
    """Profiles each function after it was timed, in each pass. A pass stands in for a process."""

    def prepare(self, case: Draft, folder: Path, rate_hz: int) -> None:
        self.asked = Profiling(
            profiler=tools.usual_profiler(case), seconds=_PROFILING_S, rate_hz=rate_hz
        )
        tools.lend(self.asked["profiler"], folder)
        self._tools = folder

    def outcome_of(self, sampler: Sampler, result: Measurement | Exception) -> Outcome:
        outcome = super().outcome_of(sampler, result)
        if outcome["status"] != "ok":
            return outcome
        try:
            profiler = profiler_for(self.asked, self.backend, sampler.gate.clock, self._tools)
            sampler.gate.load(sampler.gate.trial)  # another function has used the buffers since
            outcome["measurement"]["profile"] = sampler.profile(profiler)
        except Exception as error:
            return failure_of(error)
        return outcome


class _ForPasses:
    def __init__(self, seconds: float, is_traced: bool) -> None:
        self._deadline, self._is_traced = time.monotonic() + seconds, is_traced

    def rounds(self, cases: Sequence[Draft]) -> Iterator[Round]:
        for number in itertools.count(WARM_UP + 1):
            yield Round(number, [case for case in cases if not case.failure])
            is_over = time.monotonic() > self._deadline
            is_over |= self._is_traced and number >= _MOST_TRACED_PASSES
            if cases[0].failure or (is_over and number >= LEAST_ROUNDS):
                return

    def finished_by(self, case: Draft) -> Sequence[Draft]:
        return []
