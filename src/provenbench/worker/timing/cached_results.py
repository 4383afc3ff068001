"""Finds a workload that is fast only on inputs that it has seen."""

import statistics
from collections.abc import Callable

from provenbench.model.workload import Wrong
from provenbench.worker.gate.calls import Gate
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.trials import Trial

CACHED_RATIO = 1.5
UNTRUSTED_RATIO = 1.15
"""The limit for a candidate of the judge, whose author gains from any speed-up."""


def refuse(gate: Gate, fixture: Fixture) -> None:
    """Raise Wrong if the workload is fast only on inputs that it has seen.

    A CPU's branch predictor has the same effect, but it can be made to forget, and a cache cannot.
    """
    ratio = _gain_on_seen(gate, fixture, lambda: None)
    if ratio and fixture.backend.on_host:
        ratio = _gain_on_seen(gate, fixture, gate.clock.scramble_predictor)
    if ratio:
        raise Wrong(
            f"it is {ratio:.3g} times faster on inputs that it has seen: "
            "its results are cached, and the time is not that of computing them"
        )


def _gain_on_seen(gate: Gate, fixture: Fixture, before_call: Callable[[], None]) -> float | None:
    """Return how many times faster calls on seen inputs are, if they steadily are.

    A block's first call is slow for honest reasons too: cold caches, sleeping threads. So this
    times unseen inputs between two calls on seen ones, with the same steps before all three.
    """

    def call_ms(trial: Trial) -> float:
        before_call()
        gate.load(trial)
        return gate.call()

    slower: list[float] = []
    alike = 0
    while alike < 3:
        fixture.settings.restore()
        seen, unseen = gate.trial, fixture.trials.unseen()
        call_ms(seen)
        before_ms, unseen_ms, after_ms = call_ms(seen), call_ms(unseen), call_ms(unseen)
        ratio = unseen_ms / max(before_ms, after_ms)
        if ratio > (UNTRUSTED_RATIO if gate.is_untrusted else CACHED_RATIO):
            slower.append(ratio)
        else:
            alike += 1
        if len(slower) == 7:
            return statistics.median(slower)
    return None
