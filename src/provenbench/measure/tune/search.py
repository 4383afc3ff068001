"""Finds one case's fastest parameters within a budget."""

import statistics
import time

from provenbench.measure.tune.runner import Candidate, CandidateRunner
from provenbench.records.planned import PlannedCase

BATCH = 6
FINALISTS = 2
LEAST_GAIN = 0.02
"""A winner must beat the default by this much. A smaller gain is not worth a rerun."""


def search(
    runner: CandidateRunner, case: PlannedCase, grid: list[Candidate], budget_s: float
) -> list[Candidate]:
    """Return the grid with the default at its head, and one of them `chosen` if any passed.

    The budget bounds the search; the confirmation takes what the protocol needs after that.
    """
    began = time.monotonic()
    limit_s = runner.study.workloads[case.workload].protocol["timeout"]
    default = Candidate({})
    runner.search(case, [default], limit_s, began + budget_s)
    # A candidate that hangs must not eat the budget, yet one that compiles slowly needs its time.
    timeout_s = min(limit_s, max(budget_s / 4, 4 * (time.monotonic() - began), 5))
    if default.status != "ok":
        timeout_s = min(limit_s, max(timeout_s, 60))
    while batch := _next_batch(grid):
        runner.search(case, batch, timeout_s, began + budget_s)
        if time.monotonic() > began + budget_s:
            break

    finalists = _ranked(grid)[:FINALISTS]
    if default.status != "ok" and grid[0].status == "ok" and grid[0] not in finalists:
        finalists.append(grid[0])  # the first candidate stands in for a default
    if default.status == "ok":
        finalists.append(default)
    if finalists:
        runner.confirm(case, finalists, timeout_s)

    def score(candidate: Candidate) -> float:
        median = statistics.median(candidate.confirmed_ms)
        return median * (1 - LEAST_GAIN) if candidate is default else median

    if confirmed := [candidate for candidate in finalists if candidate.confirmed_ms]:
        min(confirmed, key=score).chosen = True
    return [default, *grid]


def _ranked(grid: list[Candidate]) -> list[Candidate]:
    return sorted((c for c in grid if c.search_ms is not None), key=lambda c: c.search_ms or 0)


def _next_batch(grid: list[Candidate]) -> list[Candidate]:
    """Choose what to try next: half nearest to the best so far, and half in the given order."""
    untried, best = [c for c in grid if c.status == "untried"], _ranked(grid)[:1]

    def distance(candidate: Candidate) -> int:
        return sum(best[0].parameters.get(n) != v for n, v in candidate.parameters.items())

    near = sorted(untried, key=distance)[: BATCH // 2] if best else []
    return [*near, *(candidate for candidate in untried if candidate not in near)][:BATCH]
