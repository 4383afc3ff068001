"""A call's energy, from an invented card whose counter moves in steps."""

import types

import pytest
from invented import Inventor

from provenbench.analysis.efficiency import efficiency_of
from provenbench.analysis.points import points_of
from provenbench.records.record import Process
from provenbench.worker.timing import energy
from provenbench.worker.timing.clocks import Clock


class Card(Clock):
    """A card whose time passes only in calls."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.now_s = self.joules = 0.0
        self.steps = []
        monkeypatch.setattr(energy, "time", types.SimpleNamespace(perf_counter=lambda: self.now_s))
        monkeypatch.setattr(energy, "_steps_during", self.steps_during)
        monkeypatch.setattr(energy.cards, "energy_mj", lambda _: 1)

    def steps_during(self, _, work):
        self.steps = []
        return work(), self.steps

    def drawing(self, watts, ms):
        def call():
            for _ in range(ms):
                self.now_s, self.joules = self.now_s + 1e-3, self.joules + watts * 1e-3
                if round(self.now_s * 1e3) % 100 == 0:
                    self.steps.append((self.now_s, self.joules * 1e3))

        return call

    def time(self, call):
        began_s = self.now_s
        call()
        return (self.now_s - began_s) * 1e3


@pytest.mark.parametrize(("call_ms", "restoring_ms"), [(3, 0), (3, 2), (2500, 0)])
def test_energy_is_that_of_one_call_without_its_restoring(monkeypatch, call_ms, restoring_ms):
    card = Card(monkeypatch)
    repeatable = energy.Repeatable(card.drawing(600, call_ms), card.drawing(200, restoring_ms))
    joules = energy.energy_j("card", repeatable, card, call_ms)
    assert joules == pytest.approx(0.6 * call_ms, rel=0.005)


def test_a_loop_that_is_far_quicker_than_the_timed_calls_gives_no_energy(monkeypatch):
    card = Card(monkeypatch)
    cached = energy.Repeatable(card.drawing(100, 1), int)
    assert energy.energy_j("card", cached, card, timed_ms=30) is None


@pytest.mark.parametrize("lost", [{}, {"gpu": 1.0}])
def test_the_row_has_the_energy_and_the_report_the_work_per_joule(real_record, lost):
    made, warmup = Inventor(real_record), Process(samples={"time": [2]}, energy_j=0.5, lost=lost)
    made.add("gpu", "w", [2.0] * 3, about={"flops": 4e9}, more={"warmup": warmup})
    (point,) = points_of(made.evidence.today)
    efficiency = efficiency_of(point, None, None)
    if lost:  # another program's energy would be in the figure
        assert not point.row.extras and not efficiency
    else:
        assert point.row.extras == {"energy_j": 0.5} and efficiency.watts is None
        assert (efficiency.per_watt, efficiency.work_unit) == (pytest.approx(8), "GFLOP/J")
