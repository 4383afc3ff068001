"""The processes of cases that are not finished yet, so that an interrupted sweep loses none.

A journal is a file of JSON lines. It is only a cache: a line that cannot be read is dropped.
"""

import contextlib
import json
import time
from pathlib import Path

from provenbench import __version__
from provenbench.files.digests import digest
from provenbench.files.layout import slug
from provenbench.provenance.probe import Facts
from provenbench.provenance.versions import Versions
from provenbench.records.planned import PlannedCase
from provenbench.records.record import Process
from provenbench.study.loading import Study
from provenbench.sweep.recording import Draft

_KEPT_S = 86_400  # a record has one date, so its processes must be close in time


def append(study: Study, draft: Draft, uses: dict[str, str | None], label: str | None) -> None:
    """Add a draft's newest process to its journal."""
    path = _path(study, draft.planned)
    path.parent.mkdir(parents=True, exist_ok=True)
    line = {"of": _owner(draft.planned, label), "session": draft.session, "uses": uses}
    with path.open("a") as file:
        file.write("\n" + json.dumps(line | {"process": draft.processes[-1].model_dump()}))


def resume(study: Study, facts: Facts, draft: Draft, label: str | None) -> None:
    """Give a new draft the journal's processes that measured the very same thing."""
    path = _path(study, draft.planned)
    if not path.exists() or time.time() - path.stat().st_mtime > _KEPT_S:
        path.unlink(missing_ok=True)
        return
    versions = Versions(study.root, facts.software)
    for text in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            line = json.loads(text)
            if line["of"] == _owner(draft.planned, label) and versions.are_current(line["uses"]):
                draft.processes.append(Process.model_validate(line["process"]))
                # Cases are interleaved only if they went through the same interruptions.
                draft.session = digest([draft.session, line["session"]])[:16]
    most = study.workloads[draft.planned.workload].protocol["processes"]["max"]
    while sum(not process.disturbed for process in draft.processes) >= most:
        draft.processes.pop()  # the supervisor always adds one


def discard(study: Study, planned: PlannedCase) -> None:
    _path(study, planned).unlink(missing_ok=True)


def _owner(planned: PlannedCase, label: str | None) -> list[str | None]:
    """Identify the run that a journal's line belongs to.

    This includes the case's last record, so a journal that a kill left behind is never used twice.
    """
    last = planned.record or planned.withdrawn
    return [__version__, planned.basis, label, last.id if last else None]


def _path(study: Study, planned: PlannedCase) -> Path:
    name = f"{slug(planned.target)}/{slug(planned.workload)}/{str(planned.basis)[:16]}.jsonl"
    return study.results.journals / name
