"""Gives the sides of one case a checked warm-up, and then profiled processes in turns."""

import contextlib
import itertools
import math
import os
import random
import re
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from provenbench.analysis.profiles.breakdown import ProfiledSide
from provenbench.files.disk import machine_lock
from provenbench.measure.commands.checking import purpose_of
from provenbench.measure.draft import Draft
from provenbench.measure.engine import WARM_UP, Round, measure
from provenbench.measure.executor import InEnvironments
from provenbench.measure.explain import perf, tools
from provenbench.measure.explain.spying import SpyPlan
from provenbench.measure.pace import Pace
from provenbench.measure.settling import in_pairs
from provenbench.model.errors import Problem, warn_once
from provenbench.model.profile import TOOLS, Profile, ProfilerName, Profiling
from provenbench.study.loading import Study

DEFAULT_S = 11.0
LEAST_ROUNDS = 3
"""An interval needs so many pairs of processes. Callgrind's counts repeat, and need one fewer."""
_MOST_ROUNDS, _MOST_TRACED_ROUNDS = 2000, 10
_PROFILING_SHARE, _TIMING_SHARE = 0.04, 0.013
"""The shares of the time for which one process of a Python workload is profiled, and timed."""
_PERF_SAMPLES, _PERF_RATES_HZ, _BETWEEN_RUNS_MS = 24_000, (10, 10_000), 5


def for_profiling(study: Study) -> Study:
    """Give a study's workloads a short warm-up, and only the metrics of an ordinary run."""
    workloads = {}
    for name, workload in in_pairs(study).workloads.items():
        entry, rules = workload.entry, workload.metrics.items()
        metrics = {metric: rule for metric, rule in rules if purpose_of(rule) == "times"}
        if len(metrics) < len(rules):
            entry = entry.model_copy(update={"metric": metrics or None, "metrics": None})
        protocol = workload.protocol | {"seconds": min(workload.protocol["seconds"], 0.02)}
        workloads[name] = replace(workload, entry=entry, protocol=protocol)
    return replace(study, workloads=workloads)


def profile_sides(
    sides: Mapping[Draft, str], seconds: float, asked: ProfilerName | None = None
) -> list[ProfiledSide]:
    """Profile one case on each named side. If any side fails, return only those that failed."""
    cases = list(sides)
    with (
        machine_lock(timed=True),
        InEnvironments(cases) as executor,
        contextlib.ExitStack() as recordings,
    ):
        policy = _ForSeconds(executor, recordings, seconds, asked)
        recorded = list(measure(cases, executor, policy))
        records = dict(zip((case for case in cases if case.has_run), recorded, strict=True))
        if failed := [case for case in cases if case.failure]:
            return [ProfiledSide(sides[case], records[case], None, {}) for case in failed]
        return [
            ProfiledSide(name, records[case], policy.profilers[case], policy.profiles_of(case))
            for case, name in sides.items()
        ]


class _ForSeconds:
    """The stopping policy of a profile. The time is fixed, so plain intervals hold."""

    def __init__(
        self,
        executor: InEnvironments,
        stack: contextlib.ExitStack,
        seconds: float,
        asked: ProfilerName | None,
    ) -> None:
        self._executor, self._stack, self._seconds, self._asked = executor, stack, seconds, asked
        self._recordings: dict[object, perf.Recording] = {}
        self.profilers: dict[Draft, ProfilerName] = {}

    def finished_by(self, case: Draft) -> Sequence[Draft]:
        return []

    def rounds(self, cases: Sequence[Draft]) -> Iterator[Round]:
        deadline = time.monotonic() + self._seconds
        for case in cases:  # the warm-up shows how many CPUs a command keeps busy
            self._order(case, "perf" if case.workload.entry.command else None)
        yield Round(WARM_UP, cases)
        if any(case.failure for case in cases):
            return
        self.profilers = {case: self._prepared(case, cases) for case in cases}
        chosen = set(self.profilers.values())
        least = LEAST_ROUNDS - (chosen == {"callgrind"})
        most = _MOST_TRACED_ROUNDS if chosen <= {"cupti", "opencl", "torch"} else _MOST_ROUNDS
        longest_ms, last_s = max(map(_time_ms, cases)), 0.0
        spied = [case for case in cases if self.profilers[case] == "py-spy"]
        is_command = bool(cases[0].workload.entry.command)
        self._spy_plan = SpyPlan(list(map(_time_ms, spied)), is_command=is_command)
        for number in itertools.count(WARM_UP + 1):
            began, taken = (
                time.monotonic(),
                min(len(case.profiles.keys() - {WARM_UP}) for case in cases),
            )
            is_over = began + last_s > deadline or taken >= most or chosen == {"callgrind"}
            if (taken >= least and is_over) or any(case.failure for case in cases):
                return
            for case, profiler in self.profilers.items():
                self._order(case, profiler)
            yield Round(number, random.sample(cases, len(cases)), self._pace(cases, longest_ms))
            last_s = time.monotonic() - began
            if not any(case.failure for case in cases):
                self._spy_plan.review(number, [case.profiles for case in spied])

    def profiles_of(self, case: Draft) -> dict[int, Profile]:
        """Return a case's profiles by round."""
        rounds = case.profiles.keys() - {WARM_UP}
        return {number: self._of_timed_work(case, case.profiles[number]) for number in rounds}

    def _of_timed_work(self, case: Draft, profile: Profile) -> Profile:
        """Return a profile with only the samples of the command, the call or the benchmark."""
        listed = case.suite.listed if case.suite else None
        timed_frame = listed.harness.timed_frame if listed else None
        if self.profilers[case] == "perf":
            recording = self._recordings[self._executor.group_of(case)]
            recording.add_stacks(profile, timed_frame, is_child=tools.wraps_a_program(case))
        elif timed_frame:
            stacks = [
                (frames[place + 1 :], count)
                for frames, count in profile["stacks"]
                for place, frame in enumerate(frames)
                if re.search(timed_frame, " ".join(frame))
            ]
            return profile | {"stacks": stacks}
        return profile

    def _order(self, case: Draft, profiler: ProfilerName | None) -> None:
        seconds = _PROFILING_SHARE * min(self._seconds, 3 * DEFAULT_S)
        asked = profiler and Profiling(profiler=profiler, seconds=seconds)
        if profiler == "py-spy":
            asked = self._spy_plan.next_round(seconds)
        (case.suite or case).profiling = asked

    def _pace(self, cases: Sequence[Draft], longest_ms: float) -> Pace | None:
        if cases[0].workload.entry.command:
            return None
        timing_s = _TIMING_SHARE * min(self._seconds, 3 * DEFAULT_S)
        pace = Pace(timing_s, timing_s, resolution=1)
        pace.is_done = longest_ms / 1e3 > timing_s  # one call is then enough
        return pace

    def _prepared(self, case: Draft, cases: Sequence[Draft]) -> ProfilerName:
        """Choose a case's profiler and get it ready, or raise Problem."""
        group = self._executor.group_of(case)
        profiler = self._asked or tools.usual_profiler(case, group.files_used(case.suite or case))
        if why := tools.refusal(case, profiler):
            raise Problem(f"{profiler} cannot profile `{case.planned.workload}`: {why}")
        if profiler == "perf" and group not in self._recordings:
            try:
                rate_hz = self._perf_rate_hz(cases)
                of_programs = bool(case.workload.entry.command) or tools.wraps_a_program(case)
                recording = perf.Recording(group.scratch, rate_hz, of_programs=of_programs)
                self._recordings[group] = self._stack.enter_context(recording)
            except perf.NotAllowed as why:
                if self._asked or tools.refusal(case, "callgrind"):
                    raise Problem(f"`{case.planned.workload}` needs perf, but {why}") from None
                if not tools.has_callgrind():
                    raise Problem(f"No profiler: {why}, and {tools.NO_VALGRIND}") from None
                warn_once(
                    f"Counting instructions with Callgrind, which is far slower, since {why}."
                )
                profiler = "callgrind"
        tools.lend(profiler, group.scratch / TOOLS, to_command=bool(case.workload.entry.command))
        return profiler

    def _perf_rate_hz(self, cases: Sequence[Draft]) -> int:
        """Choose the rate that gives enough samples. Each takes 8 KiB of a temporary file."""
        uses = [case.profiles.get(WARM_UP, {}).get("cpu_use") for case in cases]
        round_s = sum(_time_ms(case) + _BETWEEN_RUNS_MS for case in cases) / 1e3
        # A Python workload's warm-up does not show how many of the CPUs it uses.
        busy_cpus = float(len(os.sched_getaffinity(0)))
        if all(uses):
            cpu_s = sum(use["cpu_ms"] / 1e3 for use in uses if use)
            busy_cpus = max(cpu_s / round_s, 1 if cases[0].suite else 0.01)
        rate_hz = _PERF_SAMPLES / busy_cpus / max(DEFAULT_S, self._seconds, LEAST_ROUNDS * round_s)
        return math.ceil(min(max(rate_hz, _PERF_RATES_HZ[0]), _PERF_RATES_HZ[1]))


def _time_ms(case: Draft) -> float:
    """Return the time of a case's call or run, as its warm-up found it."""
    if use := case.profiles.get(WARM_UP, {}).get("cpu_use"):
        return (use["windows_ns"][0][1] - use["windows_ns"][0][0]) / 1e6
    assert case.warmup
    return statistics.median(case.warmup.samples["time"])
