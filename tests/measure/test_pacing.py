"""How many turns the processes of a pair take."""

import itertools
import math

import pytest

from provenbench.deciding.pacing import Pace


def turns_taken(ratios, resolution=0.02, allowance_s=600):
    """Each turn takes a sixteenth of the protocol's `seconds`."""
    pace = Pace(1, resolution, allowance_s)
    for count, ratio in enumerate(itertools.cycle(ratios), 1):
        times = {0: 1, 1: ratio and math.exp(ratio)}
        pace.add({side: {"spent_s": count / 16, "turn_ms": ms} for side, ms in times.items()})
        if pace.progress >= 1:
            return count


@pytest.mark.parametrize("ratio", [0.01, 0.04, -0.7])
@pytest.mark.parametrize(("spread", "turns"), [(0.001, 16), (0.02, 31), (1, 160)])
def test_the_spread_of_turns_ends_a_round_and_not_their_ratio(ratio, spread, turns):
    assert turns_taken([ratio - spread, ratio + spread / 1e6, ratio + spread]) == turns


def test_disturbed_turns_are_made_up_for():
    assert turns_taken([None, None, None, 0.01]) == 32
    assert turns_taken([None]) == 160


def test_a_noisy_round_keeps_to_its_allowance():
    assert turns_taken([-1, 0.01, 1], allowance_s=0) == 16
