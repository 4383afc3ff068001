"""Which cases a sweep has to measure."""

import itertools
from collections.abc import Sequence

from provenbench.files.layout import slug
from provenbench.model.judging import CANDIDATE_AXIS
from provenbench.model.placeholders import names_in
from provenbench.provenance.probe import Probe
from provenbench.records.planned import PlannedCase, last_records, planned_cases
from provenbench.records.record import FAILURES
from provenbench.records.store import Store
from provenbench.study.cases import COMPARATOR_AXIS
from provenbench.study.loading import Study, StudyWorkload
from provenbench.study.request import Request
from provenbench.study.scaling import axes_along
from provenbench.sweep import workfiles

GROUP_CASES, GROUP_CASES_ON_ALL_TARGETS = 48, 192
"""The most cases that are interleaved. They bound how long a job holds its machine."""
_SUITE_FACTOR = 10
"""A suite's groups are so many times as large, since its benchmarks share their processes."""
MOST_COMPARATORS = 512
"""Up to this many stay in one group all the same, or the end of a group would look like a step."""
MOST_TARGETS = 16
"""The most targets of one job. Each keeps a supervisor, and perhaps a container, in memory."""


def probe_output(target: str) -> str:
    return workfiles.PROBE_DONE.format(target=slug(target))


def measure_log(target: str, workload: StudyWorkload) -> str:
    return workfiles.MEASURE_LOG.format(target=slug(target), workload=slug(workload.name))


def measure_output(target: str, workload: StudyWorkload) -> str:
    return workfiles.MEASURE_DONE.format(target=slug(target), workload=slug(workload.name))


def to_measure(
    study: Study, target: str, workload: StudyWorkload, probe: Probe, request: Request
) -> list[PlannedCase]:
    """Return the cases with no current record, or those that the request asks to repeat."""
    if not probe.ready:
        return []
    cases = planned_cases(study, target, workload, probe)
    return due_among(cases, study, target, workload, request)


def due_among(
    cases: list[PlannedCase], study: Study, target: str, workload: StudyWorkload, request: Request
) -> list[PlannedCase]:
    """Do what `to_measure` does, for cases that are planned already."""
    if request.retry_failed:
        # Mending the cause of a failure often changes the key, so its record is no longer current.
        return [
            case
            for case, last in zip(cases, last_records(study, cases), strict=True)
            if (record := case.record or last) and record.status in FAILURES
        ]
    if request.force or measure_output(target, workload) in request.forced_outputs:
        return cases
    if request.label is None:
        return [case for case in cases if not case.is_settled]
    # A new label asks for a repeat. The same label again only finishes it.
    records = Store(study.results).for_workload(target, workload.name)
    labelled = {record.key for record in records if record.label == request.label}
    return [c for c in cases if not (c.record and c.is_settled and c.record.key in labelled)]


def comparator_axes(workload: StudyWorkload) -> list[str]:
    """Return the axes whose values get compared: implementations, commits and libraries.

    In a user's own workload they also include every axis of names, such as `variant`.
    """
    entry = workload.entry
    axes = [COMPARATOR_AXIS, *names_in(f"{entry.library} {entry.build and entry.build.ref}")]
    axes += [CANDIDATE_AXIS] if workload.problems else []
    if "module" not in workload.source.locator:
        stated = (item for case in workload.cases for item in case.stated.items())
        axes += [axis for axis, value in stated if isinstance(value, str | bool)]
    axes += axes_along(entry.scaling, [case.axes for case in workload.cases])
    return list(dict.fromkeys(axes))


def block_of(planned: PlannedCase, axes: Sequence[str]) -> str:
    """Return a key that is equal for cases that differ only in `axes`."""
    return repr({a: v for a, v in planned.case.identity.items() if a not in axes})


def in_groups(
    cases: list[PlannedCase], axes: Sequence[str] = (COMPARATOR_AXIS,), *, is_suite: bool = False
) -> list[list[PlannedCase]]:
    """Split cases into groups. Those that differ only in `axes` stay together, and drift alike.

    A case is in the same group on all its targets.
    """
    blocks: dict[str, dict[str, list[PlannedCase]]] = {}
    for planned in cases:
        block = blocks.setdefault(block_of(planned, axes), {})
        block.setdefault(planned.case.name, []).append(planned)
    groups: list[list[list[PlannedCase]]] = []  # each case is a list, with an item for each target
    for together in ([*block.values()] for block in blocks.values()):
        if groups and _fits_a_group(groups[-1] + together, _SUITE_FACTOR if is_suite else 1):
            groups[-1] += together
        else:
            starts = range(0, len(together), MOST_COMPARATORS)
            groups += [together[start : start + MOST_COMPARATORS] for start in starts]
    return [list(itertools.chain(*group)) for group in groups]


def _fits_a_group(cases: Sequence[Sequence[PlannedCase]], factor: int) -> bool:
    on_all_targets = sum(map(len, cases))
    return max(len(cases) / GROUP_CASES, on_all_targets / GROUP_CASES_ON_ALL_TARGETS) <= factor
