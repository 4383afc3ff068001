"""Which calls the sampler times. The clock here is scripted, so no test depends on speed."""

import itertools
import statistics

import numpy as np
import pytest
from studies import SAXPY

import provenbench as pb
from provenbench.worker.timing.clocks import Clock

LEARNING = """
        def setup(self, device):
            from provenbench.worker.timing.clocks import Clock

            self.seen = set()

            def time(clock, call):
                call()
                return 0.012 if self.is_repeat else 0.014
            Clock.time = time

        def run(self, x, y, out):
            self.is_repeat = x.tobytes() in self.seen
            self.seen.add(x.tobytes())
            np.add(2 * x, y, out=out)
"""


@pytest.fixture
def costs_ms(monkeypatch):
    """A list to which each call appends the time that the clock then shows."""
    costs, real_time = [], Clock.time

    def time(clock, call):
        real_time(clock, call)
        return costs[-1]

    monkeypatch.setattr(Clock, "time", time)
    return costs


def draw(size):
    return lambda rng: (rng.standard_normal(size, np.float32),)


def test_sweep_times_a_short_call_only_on_new_inputs(study):
    study.write("w.py", SAXPY + LEARNING)
    study.configure({"w": {"uses": "w.py"}}).measure()
    (record,) = study.records()
    assert {ms for process in record.processes for ms in process.samples["time"]} == {0.014}


def test_function_that_wins_only_on_repeats_loses(costs_ms):
    seen = set()

    def steady(x):
        costs_ms.append(0.012)
        return x + 1

    def branchy(x):
        costs_ms.append(0.010 if x.tobytes() in seen else 0.014)
        seen.add(x.tobytes())
        return x + 1

    table = pb.bench([steady, branchy], draw(64), lambda x: x + 1, seconds=0.02)
    assert list(table["median"]) == [0.012, 0.014]


def test_large_operands_are_not_drawn_for_each_call():
    draws = itertools.count()

    def inputs(rng):
        next(draws)
        return draw(2**18)(rng)

    table = pb.bench(np.negative, inputs, np.negative, seconds=0.05)
    assert list(table["status"]) == ["ok"] and next(draws) < 20


@pytest.mark.parametrize("period", [2, 4, 8])
def test_cost_of_every_nth_call_is_sampled(costs_ms, monkeypatch, period):
    from provenbench.worker.timing.sampler import Sampler

    calls, timed_ms, add = itertools.count(), [], Sampler._add
    monkeypatch.setattr(Sampler, "_add", lambda *given: (timed_ms.append(given[2]), add(*given)))

    def batched(x):
        costs_ms.append(0.011 if next(calls) % period else 0.012)
        return x + 1

    while len(timed_ms) < 1000:
        before = len(timed_ms)
        pb.bench(batched, draw(8), lambda x: x + 1)
        assert len(timed_ms) > before
    assert statistics.mean(ms == 0.012 for ms in timed_ms) == pytest.approx(1 / period, abs=0.06)


def test_rare_draw_that_rounding_decides_is_not_wrong(monkeypatch):
    from provenbench.worker.gate.trials import Trials

    draw_for_one_call, draws, ties = Trials.draw_for_one_call, itertools.count(), []

    def with_near_ties(trials):
        trial = draw_for_one_call(trials)
        if next(draws) % 3 == 0:
            ties.append(trial)
            trial.arrays["inputs[0]"].host[:2] = 1 + 2**-23, 1  # equal in FP32 once 1 is added
        return trial

    monkeypatch.setattr(Trials, "draw_for_one_call", with_near_ties)

    def least(x):
        return np.argmin(x + 1)

    def inputs(rng):
        return (rng.permutation(np.arange(2, 18, dtype=np.float32)),)

    while (before := len(ties)) < 300:  # enough to show a tie that is missed once in a hundred
        table = pb.bench(least, inputs, least, seconds=0.05)
        assert list(table["status"]) == ["ok"] and len(ties) > before


@pytest.mark.parametrize("fault", ["answer", "input"])
def test_fault_on_one_late_draw_is_wrong(fault):
    seen = {}

    def faulty(x):
        result = x + 1
        if seen.setdefault(x.tobytes(), len(seen)) == 12:
            (result if fault == "answer" else x)[0] += 1
        return result

    table = pb.bench(faulty, draw(64), lambda x: x + 1, seconds=0.02)
    assert list(table["status"]) == ["wrong"]
