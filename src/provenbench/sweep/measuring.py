"""Measures a group of a sweep's cases, and stores each record as soon as it is ready.

The processes of an unfinished case go to a journal, so that an interrupted sweep loses none. A
journal is a file of JSON lines. It is only a cache: a line that cannot be read is dropped.
"""

import contextlib
import json
import time
from collections.abc import Sequence
from pathlib import Path

from provenbench import __version__
from provenbench.files.digests import digest
from provenbench.files.layout import slug
from provenbench.measure.draft import Draft
from provenbench.measure.engine import measure
from provenbench.measure.executor import InEnvironments, OnFault
from provenbench.measure.stopping import UntilPrecise
from provenbench.provenance.versions import Versions
from provenbench.records.record import Process
from provenbench.records.store import Store
from provenbench.sweep import plan
from provenbench.sweep.progress import Progress

_KEPT_S = 86_400  # a record has one date, so its processes must be close in time


def measure_group(cases: Sequence[Draft], progress: Progress, on_fault: OnFault) -> None:
    """Measure cases of one workload on some targets. The caller holds the machine's lock."""
    axes, store = plan.comparator_axes(cases[0].workload), Store(cases[0].study.results)
    for case in cases:
        _resume(case)
    journalled = {case: len(case.processes) for case in cases}

    def keep(case: Draft, is_finished: bool) -> None:
        planned = case.planned
        progress.advance(planned.target, planned.case.name, len(case.processes), last=is_finished)
        if not is_finished and len(case.processes) > journalled[case]:
            _add_to_journal(case, executor.group_of(case).uses_so_far(case))

    stop = UntilPrecise(
        block_of=lambda case: plan.block_of(case.planned, axes),
        twins_of=lambda case: case.planned.case.name,
        on_process=keep,
    )
    by_name = {(case.planned.target, case.planned.case.name): case for case in cases}
    with InEnvironments(cases, on_fault=on_fault) as executor:
        for record in measure(cases, executor, stop):
            case = by_name[record.target, record.case]
            store.add_measured(record, case.kept_files)
            _journal_path(case).unlink(missing_ok=True)


def _add_to_journal(draft: Draft, uses: dict[str, str | None]) -> None:
    """Add a draft's newest process to its journal."""
    path = _journal_path(draft)
    path.parent.mkdir(parents=True, exist_ok=True)
    line = {"of": _owner(draft), "session": draft.session, "uses": uses}
    with path.open("a") as file:
        file.write("\n" + json.dumps(line | {"process": draft.processes[-1].model_dump()}))


def _resume(draft: Draft) -> None:
    """Give a new draft the journal's processes that measured the very same thing."""
    path = _journal_path(draft)
    if not path.exists() or time.time() - path.stat().st_mtime > _KEPT_S:
        path.unlink(missing_ok=True)
        return
    versions = Versions(draft.study.root, draft.facts.software)
    sessions: dict[str, None] = {}
    for text in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            line = json.loads(text)
            if line["of"] == _owner(draft) and versions.are_current(line["uses"]):
                draft.processes.append(Process.model_validate(line["process"]))
                sessions[line["session"]] = None
    if sessions:  # cases are interleaved only if they went through the same interruptions
        draft.session = digest([draft.session, *sessions])[:16]
    most = draft.protocol["processes"]["max"]
    while len(draft.undisturbed) >= most:
        draft.processes.pop()  # a resumed case always gets one more process


def _owner(draft: Draft) -> list[str | None]:
    """Identify the run that a journal's line belongs to.

    This includes the case's last record, so a journal that a kill left behind is never used twice.
    """
    last = draft.planned.record or draft.planned.withdrawn
    return [__version__, draft.planned.basis, draft.label, last.id if last else None]


def _journal_path(draft: Draft) -> Path:
    planned = draft.planned
    name = f"{slug(planned.target)}/{slug(planned.workload)}/{str(planned.basis)[:16]}.jsonl"
    return draft.study.results.journals / name
