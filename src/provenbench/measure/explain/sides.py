"""Finds the cases that `explain`'s sides stand for, and explains each."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from provenbench.analysis.efficiency import ceilings_of
from provenbench.analysis.points import points_of
from provenbench.analysis.profiles.explanation import Explanation, explained
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.explain.profiling import DEFAULT_S, for_profiling, profile_sides
from provenbench.measure.sides import Side, sides_of
from provenbench.measure.suites.listing import require_every_pattern
from provenbench.measure.targets import Targets
from provenbench.model.errors import Problem, warn_once
from provenbench.model.numerals import counted
from provenbench.model.profile import ProfilerName
from provenbench.records.evidence import Entry, lines_of
from provenbench.records.record import key_of_values
from provenbench.study.loading import Study
from provenbench.study.request import Request, StudyFolder

_MOST_DEFAULT_S = 120
"""Many cases share this time, though each gets the pairs that an interval needs."""


def sides_to_explain(
    words: Sequence[str], folder: StudyFolder, request: Request, case: str | None
) -> list[Side]:
    if len(words) > 2:
        raise Problem(f"`explain` takes one side or two, and these are {', '.join(words[:5])}")
    targets = folder.load().config.targets
    for word in words:
        is_stored = "@" in word or (folder.root / word.partition(":")[0][:1000]).exists()
        if is_stored and word not in targets and "=" not in word:
            raise Problem(
                f"`{word}` stands for stored results, which hold no profile. `explain` runs its "
                "sides now, so each is AXIS=VALUE or a target"
            )
    sides = sides_of(words, folder, request, "explain")
    return sides if case is None else [side.with_case(case) for side in sides]


def explanations(
    sides: Sequence[Side], whole: Study, seconds: float | None, profiler: ProfilerName | None
) -> Iterator[Explanation]:
    """Build the sides, and profile each case that all have. The caller holds the study's lock.

    `whole` is the study with all its workloads, among which may be the devices' ceilings.
    """
    targets, session, axis = Targets(), new_session(), sides[0].axis
    by_case: dict[object, dict[int, Draft]] = {}
    for number, side in enumerate(sides):
        study = for_profiling(side.study)
        of_side = targets.drafts(study, study.workloads.values(), session)
        require_every_pattern(of_side)
        for draft in of_side:
            planned = draft.planned
            rest = key_of_values(planned.case.identity, without=axis)
            by_case.setdefault((axis and planned.target, planned.workload, rest), {})[number] = (
                draft
            )
    shared = [drafts for drafts in by_case.values() if len(drafts) == len(sides)]
    if not shared:
        raise Problem(f"no case runs on this machine for {' and '.join(s.name for s in sides)}")
    if alone := len(by_case) - len(shared):
        warn_once(f"Leaving out {counted(alone, 'case')} that only one side has.")
    seconds = seconds or min(DEFAULT_S, _MOST_DEFAULT_S / len(shared))
    if len(shared) > 1:
        logging.getLogger(__name__).info(
            "Profiling %d cases, each for %.3g s or more; --workload and --case choose among them.",
            *(len(shared), seconds),
        )
    ceilings = ceilings_of(points_of(_stored_ceilings(whole)))
    for drafts in shared:
        named = {draft: sides[number].name for number, draft in drafts.items()}
        profiled = profile_sides(named, seconds, profiler)
        yield explained(drafts[0].planned.case.name_without(axis), profiled, ceilings)


def _stored_ceilings(study: Study) -> Iterator[Entry]:
    """Yield the current results of the study's `probes` workloads."""
    probes = {name: w for name, w in study.workloads.items() if w.entry.uses == "probes"}
    lines = lines_of(replace(study, workloads=probes)) if probes else ()
    return (line for line in lines if isinstance(line, Entry) and line.evidence == "current")
