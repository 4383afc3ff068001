"""Runs a round of a suite's benchmarks, several to a process.

A process runs a batch: the fewest benchmarks that make its start worthwhile. Every build and target
runs a batch before the next batch begins, so the two halves of a pair are close in time, and have
the same neighbours in their processes. A benchmark that one side lacks is never among those.
"""

import collections
import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from provenbench.measure.draft import Draft
from provenbench.measure.engine import WARM_UP, Round
from provenbench.measure.group import Group
from provenbench.measure.suites.listing import numbered
from provenbench.measure.suites.reading import outcome_of, unreadable
from provenbench.model import units
from provenbench.model.measurement import Failure, Outcome
from provenbench.model.suites import BENCHMARK_AXIS

SHORT_SHARE = 0.05
"""The least share of the protocol's `seconds` that a benchmark gets in a warm-up or a pair."""
_STARTS_PER_BATCH, _LEAST_BATCH_S = 4, 0.06
"""A batch lasts so many times as long as the suite takes to start, and at least so long."""
_MOST_BENCHMARKS, _MOST_CHARACTERS = 200, 20_000
"""The limits of a batch, whose names must fit in one regular expression."""
_MOST_UNTRIED = 48
"""The limit for benchmarks that have not run yet, which must not add up to the time-out."""
_LEAST_ITERATIONS = 2


class Batch(NamedTuple):
    sides: list[list[Draft]]
    """The benchmarks' cases, in a list for each build and target."""
    seconds: float
    """How long each benchmark is to run."""
    cpu: int


class SuiteRunner:
    """Runs the benchmarks of suites, and learns how long each benchmark takes."""

    def __init__(self) -> None:
        self._cost_s: dict[str, float] = {}
        """By name, how long a benchmark took beyond the time that was asked for."""
        self._quickest_s: dict[Draft, float] = {}
        self._observed: set[Draft] = set()
        self._finished: set[Draft] = set()
        """The suites that have not run since their uses were last read."""

    def batches(self, round_: Round) -> Iterator[Batch]:
        cases: dict[str, dict[Draft, Draft]] = collections.defaultdict(dict)
        for case in round_.cases:
            if case.suite and not (case.failure or case.is_abandoned):
                cases[_name(case)][case.suite] = case
        shared_by = collections.defaultdict(list)
        for name, by_suite in cases.items():
            shared_by[frozenset(by_suite)].append(name)
        for suites, names in ((list(key), names) for key, names in shared_by.items()):
            assert suites[0].listed
            names = list(filter(set(names).__contains__, suites[0].listed.names))  # in its order
            start_s, protocol = max(map(self._start_s, suites)), suites[0].protocol
            seconds = longest_s = max(protocol["seconds"], 0.001)
            if profiling := suites[0].profiling:
                seconds = profiling["seconds"]
            elif round_.number == WARM_UP:
                seconds = SHORT_SHARE * longest_s
            elif protocol.get("paired"):  # a slow start is shared by the benchmarks that are left
                seconds = min(max(SHORT_SHARE * longest_s, start_s / len(names)), longest_s)
            for chosen in self._in_batches(names, seconds, start_s):
                order = random.sample(suites, len(suites))
                sides = [[cases[name][suite] for name in chosen] for suite in order]
                yield Batch(sides, seconds, random.randrange(2**16))

    def _start_s(self, suite: Draft) -> float:
        """Estimate how long a suite takes to start. A listing may do more than other processes."""
        assert suite.listed
        return min(suite.listed.start_s, self._quickest_s.get(suite, math.inf))

    def _in_batches(self, names: list[str], seconds: float, start_s: float) -> Iterator[list[str]]:
        batch: list[str] = []
        batch_s, characters, wanted_s = 0.0, 0, max(_STARTS_PER_BATCH * start_s, _LEAST_BATCH_S)
        for name in names:
            batch.append(name)
            batch_s += seconds + self._cost_s.get(name, 0)
            characters += len(name)
            is_full = len(batch) >= _MOST_BENCHMARKS or characters > _MOST_CHARACTERS
            if name in self._cost_s:
                is_full |= batch_s >= wanted_s
            else:
                is_full |= len(batch) >= _MOST_UNTRIED
            if is_full:
                yield batch
                batch, batch_s, characters = [], 0.0, 0
        if batch:
            yield batch

    def run(self, group: Group, cases: Sequence[Draft], batch: Batch) -> dict[Draft, Outcome]:
        """Run one side of a batch. A process that fails is split, until the cause is alone."""
        outcomes = self._in_one_process(group, cases, batch)
        failed = [case for case in cases if case not in outcomes.settled]
        if len(cases) == 1 or not failed:
            return outcomes.settled | dict.fromkeys(failed, outcomes.failure)
        # Halving would wait out the time-out again at each step.
        is_halved = len(failed) == len(cases) and outcomes.failure["status"] != "timeout"
        middle = len(failed) // 2
        for part in (failed[:middle], failed[middle:]) if is_halved else ([c] for c in failed):
            outcomes.settled.update(self.run(group, part, batch))
        return outcomes.settled

    def _in_one_process(self, group: Group, cases: Sequence[Draft], batch: Batch) -> "_Outcomes":
        suite = cases[0].suite
        assert suite and suite.listed
        harness, listed = suite.listed.harness, suite.listed
        names = list(dict.fromkeys(listed.names[_name(case)] for case in cases))
        invocation = harness.invocation(names, batch.seconds)
        is_observed = not self._observed.issuperset(cases)
        self._finished.discard(suite)
        ran = group.run_suite(suite, invocation, is_observed=is_observed, cpu=batch.cpu)
        if ran.outcome["status"] != "ok":
            if harness.adapts_to(ran.outcome):
                return self._in_one_process(group, cases, batch)
            return _Outcomes({}, ran.outcome)
        try:
            results = list(harness.results(ran.output))
        except ValueError as error:
            return _Outcomes({}, unreadable(harness, error))
        by_name = dict(zip(numbered(r.workload for r in results), results, strict=True))
        counts = collections.Counter(result.workload for result in results)
        unit, settled = suite.workload.metrics["time"].unit, {}
        self._quickest_s[suite] = min(ran.wall_s, self._quickest_s.get(suite, math.inf))
        # Time that the suite's start does not explain, such as that of its own settings.
        extra_s = max(0, (ran.wall_s - self._start_s(suite)) / len(cases) - batch.seconds)
        for case in cases:
            name, given = _name(case), listed.names[_name(case)]
            if counts[given] != listed.counts[given]:
                continue
            result = by_name[name]
            settled[case] = outcome_of(result, unit, ran.outcome["measurement"])
            iteration_s = (result.reported or 0) * (units.factor(result.unit, "s") or 0)
            self._cost_s[name] = max(extra_s, _LEAST_ITERATIONS * iteration_s)
            if harness.names_device:
                case.name_gpu(result.device, result.driver)
        if any(found["status"] != "ok" and harness.adapts_to(found) for found in settled.values()):
            return self._in_one_process(group, cases, batch)
        self._observed.update(settled)
        reason = f"{harness.title} listed it, but gave no result for it"
        if listed.counts[listed.names[_name(cases[0])]] > 1:
            reason = (
                f"several benchmarks have this name, and {harness.title} cannot tell them apart"
            )
        return _Outcomes(settled, {"status": "crashed", "reason": reason})

    def finish(self, group: Group, case: Draft) -> None:
        """Give a benchmark's case the uses and the description of its suite."""
        suite = case.suite
        assert suite and suite.listed
        if suite not in self._finished:
            group.finish(suite)
            self._finished.add(suite)
        case.take_from_suite(suite.listed.harness.method)
        case.failure = case.failure and group.scrubbed(case.failure)


class _Outcomes(NamedTuple):
    settled: dict[Draft, Outcome]
    failure: Failure
    """The outcome of the process's other benchmarks, unless those fare better alone."""


def _name(case: Draft) -> str:
    return str(case.planned.case.stated[BENCHMARK_AXIS])
