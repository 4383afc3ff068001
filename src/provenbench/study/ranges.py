"""Replaces each range of commits in a workload's axes, such as `v1.0..main`, by its commits."""

import os
from pathlib import Path

from provenbench.model.placeholders import fill
from provenbench.study import revisions
from provenbench.study.cases import Complain
from provenbench.study.config import WorkloadEntry


def repository_of(entry: WorkloadEntry) -> str:
    """Return the source of a workload with a commit axis, relative to the study."""
    assert entry.build
    return os.path.normpath(fill(entry.build.source or ".", {"study": "."}))


def ranges_in(entry: WorkloadEntry) -> list[str]:
    if not (axis := entry.commit_axis):
        return []
    values = [*entry.axes.get(axis, []), *(case.get(axis, "") for case in entry.cases or [])]
    return [value for value in values if ".." in value]


def with_ranges_listed(entry: WorkloadEntry, root: Path, complain: Complain) -> WorkloadEntry:
    axis, commits = entry.commit_axis, {}
    for text in ranges_in(entry):
        try:
            commits[text] = revisions.commits_in(root, repository_of(entry), text)
        except ValueError as error:
            raise complain(("axes", str(axis)), str(error)) from None
    if not axis or not commits:
        return entry
    if axis in entry.axes:
        values = [commit for text in entry.axes[axis] for commit in commits.get(text, [text])]
        return entry.model_copy(update={"axes": entry.axes | {axis: values}})
    cases = [
        case | {axis: commit} if axis in case else case
        for case in entry.cases or []
        for commit in commits.get(case.get(axis, ""), [case.get(axis, "")])
    ]
    return entry.model_copy(update={"cases": cases})
