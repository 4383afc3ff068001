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
from provenbench.measure.draft import Draft
from provenbench.provenance.versions import Versions
from provenbench.records.record import Process

_KEPT_S = 86_400  # a record has one date, so its processes must be close in time


def append(draft: Draft, uses: dict[str, str | None]) -> None:
    """Add a draft's newest process to its journal."""
    path = _path(draft)
    path.parent.mkdir(parents=True, exist_ok=True)
    line = {"of": _owner(draft), "session": draft.session, "uses": uses}
    with path.open("a") as file:
        file.write("\n" + json.dumps(line | {"process": draft.processes[-1].model_dump()}))


def resume(draft: Draft) -> None:
    """Give a new draft the journal's processes that measured the very same thing."""
    path = _path(draft)
    if not path.exists() or time.time() - path.stat().st_mtime > _KEPT_S:
        path.unlink(missing_ok=True)
        return
    versions = Versions(draft.study.root, draft.facts.software)
    for text in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            line = json.loads(text)
            if line["of"] == _owner(draft) and versions.are_current(line["uses"]):
                draft.processes.append(Process.model_validate(line["process"]))
                # Cases are interleaved only if they went through the same interruptions.
                draft.session = digest([draft.session, line["session"]])[:16]
    most = draft.protocol["processes"]["max"]
    while len(draft.undisturbed) >= most:
        draft.processes.pop()  # a resumed case always gets one more process


def discard(draft: Draft) -> None:
    _path(draft).unlink(missing_ok=True)


def _owner(draft: Draft) -> list[str | None]:
    """Identify the run that a journal's line belongs to.

    This includes the case's last record, so a journal that a kill left behind is never used twice.
    """
    last = draft.planned.record or draft.planned.withdrawn
    return [__version__, draft.planned.basis, draft.label, last.id if last else None]


def _path(draft: Draft) -> Path:
    planned = draft.planned
    name = f"{slug(planned.target)}/{slug(planned.workload)}/{str(planned.basis)[:16]}.jsonl"
    return draft.study.results.journals / name
