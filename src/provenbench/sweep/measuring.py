"""Measures a group of a sweep's cases, and stores each record as soon as it is ready."""

from collections.abc import Sequence

from provenbench.measure.draft import Draft
from provenbench.measure.engine import measure
from provenbench.measure.executor import InEnvironments
from provenbench.measure.stopping import UntilPrecise
from provenbench.records.store import Store
from provenbench.sweep import journal, plan
from provenbench.sweep.progress import Progress


def measure_group(cases: Sequence[Draft], progress: Progress) -> None:
    """Measure cases of one workload on one target. The caller holds the machine's lock."""
    axes, store = plan.comparator_axes(cases[0].workload), Store(cases[0].study.results)
    for case in cases:
        journal.resume(case)
    journalled = {case: len(case.processes) for case in cases}

    def keep(case: Draft, is_finished: bool) -> None:
        progress.advance(case.planned.case.name, len(case.processes), last=is_finished)
        if not is_finished and len(case.processes) > journalled[case]:
            journal.append(case, executor.group_of(case).uses_so_far(case))

    stop = UntilPrecise(lambda case: plan.block_of(case.planned, axes), keep)
    by_name = {case.planned.case.name: case for case in cases}
    with InEnvironments(cases) as executor:
        for record in measure(cases, executor, stop):
            store.add_measured(record)
            journal.discard(by_name[record.case])
