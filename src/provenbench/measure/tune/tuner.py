"""Tunes a study's cases, and keeps the winners."""

import logging
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from provenbench.files.disk import machine_lock
from provenbench.files.layout import slug
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.targets import Targets
from provenbench.measure.tune import BUDGET_S
from provenbench.measure.tune.grids import write_grid
from provenbench.measure.tune.search import Candidate, listed_candidates, search
from provenbench.model.errors import CheckFailed
from provenbench.model.job import Parameters
from provenbench.model.numerals import rounded
from provenbench.provenance.probe import Facts, now
from provenbench.records.planned import PlannedCase
from provenbench.records.tuned import Choice, as_text, choice_name, path_of, read_tuned, write_tuned
from provenbench.study.cases import case_name
from provenbench.study.loading import Study
from provenbench.study.request import Request
from provenbench.workloads.tuner_files import TunerFiles

_log = logging.getLogger(__name__)


def tune(
    study: Study, request: Request, budget_s: float = BUDGET_S, values: Sequence[str] = ()
) -> Iterator[str]:
    """Tune the requested cases within one shared budget, and yield a line about each.

    The caller holds the study's file lock.
    """
    work, failures = [], []
    for every in _selected(study, request):
        cases = [case for case in every if {*values} <= _axis_values(case)]
        if not cases:
            continue
        with machine_lock(timed=False):
            found = listed_candidates(cases)
        for draft, (grid, reason) in zip(cases, found, strict=True):
            if grid:
                work.append((draft.planned, draft, grid))
            if reason:
                failures.append(f"{_title(draft.planned)}: {reason}")
    if not work and not failures:
        yield "Nothing here has parameters to tune."
    for case, _, _ in work:
        _require_replaceable(study, case)
    left_s = budget_s
    for index, (case, draft, grid) in enumerate(work):
        facts = draft.facts
        _log.info("Tuning %s: %d candidates", _title(case), len(grid))
        with machine_lock(timed=True):
            began = time.monotonic()
            share_s = max(left_s / (len(work) - index), budget_s / len(work) / 2)
            grid = search(draft, grid, share_s)
        left_s -= time.monotonic() - began
        _require_replaceable(study, case)  # the search may have taken hours
        stem = _grid_stem(study, case)
        write_grid(stem, _title(case), f"{_device(facts)}, {now()[:10]}", grid)
        winner = next((candidate for candidate in grid if candidate.chosen), None)
        _keep(study, facts, case, winner.parameters if winner else {}, "provenbench tune")
        if winner:
            yield f"{_title(case)}: {_summary(winner, grid)}"
        elif all(candidate.status in ("skipped", "untried") for candidate in grid):
            yield f"{_title(case)}: skipped: {grid[-1].reason or grid[0].reason}"
        else:
            failures.append(f"{_title(case)}: no candidate passed; see {stem}.csv")
    if failures:
        raise CheckFailed("\n".join(failures))


def adopt(study: Study, request: Request, paths: Sequence[Path]) -> Iterator[str]:
    """Keep the parameters that a library's own tuners found. The next sweep checks them."""
    files, used = TunerFiles(paths), False
    for drafts in _selected(study, request):
        for facts, case in ((draft.facts, draft.planned) for draft in drafts):
            if facts.device and (found := files.parameters(facts.device["name"], case.case.axes)):
                _keep(study, facts, case, found, files.origin)
                used = True
                yield f"{_title(case)}: took {len(found)} parameters"
    if not used:
        raise files.unused()


def _selected(study: Study, request: Request) -> Iterator[list[Draft]]:
    """Yield the cases of each requested Python workload on each target."""
    request.check(study)
    targets = Targets()
    for target in study.config.targets:
        for workload in request.workloads_on(study, target):
            if workload.entry.uses:
                yield targets.drafts(study, [replace(workload, targets=[target])], new_session())


def _axis_values(case: Draft) -> set[str]:
    return {case_name({axis: value}) for axis, value in case.planned.case.axes.items()}


def _grid_stem(study: Study, case: PlannedCase) -> Path:
    names = case.target, case.workload, case.case.name or "grid"
    return study.results.tuned.joinpath(*map(slug, names))


def _require_replaceable(study: Study, case: PlannedCase) -> None:
    grid = (Path(f"{_grid_stem(study, case)}.{suffix}") for suffix in ("csv", "png"))
    study.results.require_replaceable([*grid, path_of(study.results, case.target, case.workload)])


def _keep(
    study: Study, facts: Facts, case: PlannedCase, parameters: Parameters, origin: str
) -> None:
    tuned = read_tuned(study.results, case.target, case.workload)
    tuned.choices[choice_name(case.shared or {}, case.case.identity)] = Choice(
        case=case.case.name, device=_device(facts), date=now(), parameters=parameters, origin=origin
    )
    write_tuned(study.results, case.target, case.workload, tuned)


def _title(case: PlannedCase) -> str:
    return f"{case.workload} {case.case.name}".strip() + f" on {case.target}"


def _device(facts: Facts) -> str:
    device = facts.device
    return (
        f"{device['name']}, driver {device['driver']}" if device else facts.machine["cpu"]["model"]
    )


def _summary(winner: Candidate, grid: list[Candidate]) -> str:
    tried = sum(candidate.status != "untried" for candidate in grid[1:])
    ms = [rounded(statistics.median(c.confirmed_ms)) for c in (winner, grid[0]) if c.confirmed_ms]
    chosen = as_text(winner.parameters) or "the default"
    against = f", against {ms[1]} ms by default" if winner.parameters and ms[1:] else ""
    return f"{ms[0]} ms with {chosen}{against}; {tried} of {len(grid) - 1} tried"
