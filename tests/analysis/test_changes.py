"""Steps and drifts: in a series of numbers, and as the commands and the report say them."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from invented import Inventor
from simulations import drift_rates, step_rates

from provenbench.analysis.change_points import best_pieces, shifts_in
from provenbench.analysis.diagnoses import findings_of
from provenbench.analysis.history import changes_in
from provenbench.analysis.points import points_of
from provenbench.records.record import Metric
from provenbench.report.page.data import history_charts

SMOOTH = [1.01**n for n in range(12)]
STAIRS = [100] * 3 + [104] * 3 + [108] * 3 + [112.5] * 3


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=7), st.floats(0.01, 1))
def test_no_fit_is_cheaper(values, penalty):
    def cost(piece, slope):
        residuals = piece - slope * np.arange(len(piece))
        return residuals.var() * len(piece) + penalty * (1 + bool(slope))

    def least_cost(piece):
        slope = np.polyfit(range(len(piece)), piece, 1)[0] if len(piece) > 2 else 0
        return min(cost(piece, 0), cost(piece, slope))

    logs, places = np.array(values), range(1, len(values))
    every = (cuts for n in range(len(values)) for cuts in itertools.combinations(places, n))
    least = min(sum(map(least_cost, np.split(logs, cuts))) for cuts in every)
    pieces = best_pieces(logs, penalty, steepest=2)
    assert sum(cost(logs[a:b], slope) for a, b, slope in pieces) == pytest.approx(least)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1] * 10 + [1.2] * 10, [("step", 9, 10, 1.2)]),
        ([1] * 5 + [2] * 5 + [1] * 5, [("step", 4, 5, 2), ("step", 9, 10, 0.5)]),
        ([1] * 5 + [3] + [1] * 5, []),
        ([1] * 10 + [1.03] * 10, []),
        ([100, 200, 400], [("step", 0, 1, 2), ("step", 1, 2, 2)]),
        ([100, 110, 121], [("step", 0, 1, 1.1), ("step", 1, 2, 1.1)]),
        ([100, 200, 400, 100], [("step", 0, 1, 2), ("step", 2, 3, 0.5)]),
        ([100, 200] * 3, []),
        (STAIRS, [("drift", 2, 9, 1.125)]),
        (STAIRS[::-1], [("drift", 2, 9, 1 / 1.125)]),
        ([1] * 5 + SMOOTH + SMOOTH[-1:] * 5, [("drift", 5, 16, 1.01**11)]),
        (SMOOTH + SMOOTH[::-1], [("drift", 0, 11, 1.01**11), ("drift", 12, 23, 1.01**-11)]),
        (SMOOTH[:5], []),
        ([0.5] * 4 + SMOOTH, [("step", 3, 4, 2), ("drift", 4, 15, 1.01**11)]),
        (SMOOTH + [1] * 4, [("drift", 0, 11, 1.01**11), ("step", 11, 12, 1.01**-11)]),
        ([1, 1, 1.04, 1.04, 1.3, 1.3, 1.352], [("step", 3, 4, 1.25), ("drift", 1, 6, 1.04**2)]),
        ([1, 1, 1.04, 1.04, 0.52, 0.52, 0.54], [("step", 3, 4, 0.5)]),
    ],
)
def test_changes_without_noise(values, expected):
    assert shifts_in(values, 0.05) == [(*row[:3], pytest.approx(row[3])) for row in expected]


def test_steps_in_noise():
    exact, _, false = step_rates(processes=6, trials=100)
    assert exact >= 0.95 and false <= 0.05


def test_drifts_are_found_in_noise_and_not_in_flat_noise():
    found, false, _ = drift_rates(commits=20, noise=0.02, trials=300)
    assert found >= 0.9 and false <= 0.01


@pytest.mark.parametrize(("better", "word"), [("lower", "worse"), ("higher", "better")])
def test_a_drift_along_dates_is_listed_diagnosed_and_charted(real_record, better, word):
    made = Inventor(real_record)
    for day, value in enumerate(STAIRS, 10):
        more = {
            "date": f"2026-03-{day}",
            "metrics": {"time": Metric(unit="x", better=better, method="")},
        }
        made.add("box", "w", [value] * 3, "current" if day == 21 else "historical", more=more)
    points = points_of(made.entries)
    (row,) = (change.for_json() for change in changes_in(points))
    assert (row["kind"], row["after"], row["at"]) == ("drift", "2026-03-12", "2026-03-19")
    assert (row["ratio"], row["worse"]) == (pytest.approx(1.125), word == "worse")
    (finding,) = (finding for finding in findings_of(made.evidence) if finding.kind == "drift")
    assert f"drifts {word} from 2026-03-12 to 2026-03-19" in finding.sentence
    (chart,) = history_charts(points)
    assert chart.footer[0].startswith("2026-03-12 to 2026-03-19: a drift of ×1.1")


@pytest.mark.parametrize(("before", "steps"), [([29, 30, 37, 38, 39, 46, 46], 0), ([38] * 7, 1)])
def test_two_results_make_no_step_within_a_wide_interval(real_record, before, steps):
    made = Inventor(real_record)
    made.add("box", "w", before * 2, "historical", more={"date": "2026-03-10"})
    made.add("box", "w", [47] * 14, more={"date": "2026-03-11"})
    assert len(list(changes_in(points_of(made.entries)))) == steps


@pytest.mark.system
def test_a_drift_along_commits_is_listed_diagnosed_and_drawn(repository):
    commits = repository.history(100, 100, 104, 104, 108.16)
    repository.over("v1..main").command("run")
    (row,) = repository.json("history", "--changes")
    assert (row["kind"], row["after"], row["at"]) == ("drift", commits[1], commits[4])
    assert row["ratio"] == pytest.approx(1.0816)
    assert [finding["kind"] for finding in repository.json("diagnose")].count("drift") == 1
    assert "×1.08 drift" in (repository.root / "results/figures/w.svg").read_text()
    assert "in a drift from" in (repository.root / "results/report.html").read_text()
