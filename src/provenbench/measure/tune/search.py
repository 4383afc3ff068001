"""Finds one case's fastest parameters within a budget."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.points import points_of
from provenbench.analysis.verdict import judge
from provenbench.measure.budget import Budget
from provenbench.measure.draft import Draft
from provenbench.measure.engine import StoppingPolicy, measure
from provenbench.measure.executor import InEnvironments
from provenbench.measure.settling import Question, UntilSettled, in_pairs
from provenbench.measure.stopping import OnceEach
from provenbench.model.job import Parameters
from provenbench.model.measurement import Status
from provenbench.provenance import key
from provenbench.records.evidence import Entry
from provenbench.records.record import Record
from provenbench.study.loading import Study

BATCH = 6
FINALISTS = 2
SAMPLING_S = 0.05
THRESHOLD = 0.02
"""A winner must be `better` than the default at this threshold."""
_CONFIRMING_S, _CONFIRMING_PAIRS = 5, 12
"""An unsettled confirmation ends once it has had both so many seconds and so many pairs."""


@dataclass(eq=False)
class Candidate:
    """One set of parameters, and how it has fared."""

    parameters: Parameters
    """Empty for the workload as it is."""
    status: Status | Literal["untried"] = "untried"
    reason: str | None = None
    search_ms: float | None = None
    """The median of the candidate's one process in the search."""
    confirmed_ms: list[float] = field(default_factory=list)
    """The medians of fresh processes, interleaved with the other finalists'."""
    chosen: bool = False


def listed_candidates(cases: Sequence[Draft]) -> list[tuple[list[Candidate], str | None]]:
    """List each case's candidates, with the reason if the case failed to give any."""
    untuned = [_with_parameters(case, case.study, {}) for case in cases]
    with InEnvironments(untuned, "list candidates") as executor:
        records = list(measure(untuned, executor, OnceEach()))
    return [
        (list(map(Candidate, case.tunable)), None if record.status == "skipped" else record.reason)
        for case, record in zip(untuned, records, strict=True)
    ]


def search(case: Draft, grid: list[Candidate], budget_s: float) -> list[Candidate]:
    """Return the grid with the default at its head, and one of them `chosen` if any passed.

    The budget bounds the search. The confirmation of the finalists comes on top.
    """
    began, limit_s, default = time.monotonic(), case.protocol["timeout"], Candidate({})
    _try_once(case, [default], limit_s, began + budget_s)
    # A candidate that hangs must not eat the budget, yet one that compiles slowly needs its time.
    timeout_s = min(limit_s, max(budget_s / 4, 4 * (time.monotonic() - began), 5))
    if default.status != "ok":
        timeout_s = min(limit_s, max(timeout_s, 60))
    while batch := _next_batch(grid):
        _try_once(case, batch, timeout_s, began + budget_s)
        if time.monotonic() > began + budget_s:
            break
    # Where the default failed, the first candidate stands in for it.
    baseline = [c for c in (default, grid[0]) if c.status == "ok"][:1]
    if finalists := list(dict.fromkeys([*baseline, *_ranked(grid)[:FINALISTS]])):
        _confirm(case, finalists, timeout_s)
    return [default, *grid]


def _try_once(case: Draft, batch: Sequence[Candidate], timeout_s: float, deadline: float) -> None:
    """Time each candidate in one short process, until the monotonic clock reaches `deadline`."""
    study = _for_tuning(case.study, timeout_s)
    drafts = [_with_parameters(case, study, candidate.parameters) for candidate in batch]
    for candidate, record in zip(batch, _measure(drafts, OnceEach(deadline)), strict=False):
        candidate.status, candidate.reason = record.status, record.reason
        candidate.search_ms = next(iter(_medians(record)), None)


def _confirm(case: Draft, finalists: Sequence[Candidate], timeout_s: float) -> None:
    """Compare the finalists with the first of them, and choose the best that is surely better."""
    study = in_pairs(_for_tuning(case.study, timeout_s))
    drafts = [_with_parameters(case, study, finalist.parameters) for finalist in finalists]
    stop = UntilSettled(
        [Question(dict(enumerate(drafts)), drafts[0])],
        Budget(None, _CONFIRMING_S),
        THRESHOLD,
        unhurried_pairs=_CONFIRMING_PAIRS,
        takes_turns=False,  # a large case may fit in a GPU's memory only once
    )
    passed = {}
    for candidate, record in zip(finalists, _measure(drafts, stop), strict=True):
        candidate.status, candidate.reason = record.status, record.reason
        candidate.confirmed_ms = _medians(record)
        if record.processes:
            passed[candidate] = points_of([Entry(record, record.target, "current")])[0]
        else:
            candidate.search_ms = None
    if passed:
        baseline, *others = passed
        estimates = {c: estimate_between(passed[baseline], passed[c], len(others)) for c in others}
        ratios = {other: judge(estimates[other], "lower", THRESHOLD) for other in others}
        better = [other for other in others if ratios[other].verdict == "better"]
        min(better, key=lambda other: ratios[other].ratio or 1, default=baseline).chosen = True


def _measure(drafts: Sequence[Draft], stop: StoppingPolicy) -> list[Record]:
    with InEnvironments(drafts, "time candidates") as executor:
        return list(measure(drafts, executor, stop))


def _for_tuning(study: Study, timeout_s: float) -> Study:
    """Shorten the processes, and set none aside: the finalists are interleaved."""
    workloads = {
        name: replace(
            workload,
            protocol=workload.protocol
            | {"seconds": SAMPLING_S, "timeout": timeout_s, "disturbance": 1},
        )
        for name, workload in study.workloads.items()
    }
    return replace(study, workloads=workloads)


def _with_parameters(case: Draft, study: Study, parameters: Parameters) -> Draft:
    conditions = key.workload_conditions(study, study.workloads[case.planned.workload])
    shared = {**(case.planned.shared or {}), **conditions}
    planned = replace(case.planned, shared=shared, tuned=parameters)
    return Draft(study, case.facts, planned, case.session, case.built)


def _medians(record: Record) -> list[float]:
    return [statistics.median(process.samples["time"]) for process in record.processes]


def _ranked(grid: list[Candidate]) -> list[Candidate]:
    return sorted((c for c in grid if c.search_ms is not None), key=lambda c: c.search_ms or 0)


def _next_batch(grid: list[Candidate]) -> list[Candidate]:
    """Choose what to try next: half nearest to the best so far, and half in the given order."""
    untried, best = [c for c in grid if c.status == "untried"], _ranked(grid)[:1]

    def distance(candidate: Candidate) -> int:
        return sum(best[0].parameters.get(n) != v for n, v in candidate.parameters.items())

    near = sorted(untried, key=distance)[: BATCH // 2] if best else []
    return [*near, *(candidate for candidate in untried if candidate not in near)][:BATCH]
