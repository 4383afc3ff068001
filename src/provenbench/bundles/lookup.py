"""Finds the results to compare with: in this study, in another study, or in a bundle."""

import functools
from dataclasses import replace
from pathlib import Path

from provenbench.analysis.compare.selections import Selection, selection_of, targets_in, whole
from provenbench.bundles.verifying import verified
from provenbench.files.layout import PUBLISHED
from provenbench.model.errors import Problem, warn_once
from provenbench.records.evidence import Evidence, evidence_of
from provenbench.study.loading import Study
from provenbench.study.request import StudyFolder


def find_selection(word: str, here: StudyFolder) -> Selection:
    """Return the results that an argument of `compare` names. A target's name wins over a path."""
    if not here.has_config or word not in targets_in(_evidence(here)):
        if word and Path(word[:1000]).exists():
            return whole(word, _evidence(StudyFolder(Path(word))))
        path, _, part = word.partition(":")
        if path and part and Path(path).exists():
            return replace(selection_of(part, _evidence(StudyFolder(Path(path)))), name=word)
    if not here.has_config:
        raise Problem(f"no such study folder or bundle `{word}`, and this folder is no study")
    return selection_of(word, _evidence(here))


@functools.cache
def _evidence(place: StudyFolder) -> Evidence:
    if place.root.is_dir():
        return evidence_of(place.load())
    with verified(place.root) as bundle:
        return bundle.evidence


def published_evidence(study: Study) -> Evidence | None:
    """Return the results of the bundle that a study was reproduced from, if there is one."""
    if not (path := study.root / PUBLISHED).exists():
        return None
    try:
        with verified(path) as bundle:
            return bundle.evidence
    except Problem as problem:
        warn_once(f"The report leaves out the published figures: {problem}")
        return None


def published_selection(published: Evidence, study: Study) -> Selection:
    """Select the published results of each target in the config.

    If the bundle has a target's results only from merged machines, the first of them is used.
    """
    every = whole("published", published)
    first = {entry.record.target: entry.target for entry in reversed(every.entries)}
    present = every.targets
    renamed = {merged: name for name, merged in first.items() if name not in present}
    entries = [replace(e, target=renamed.get(e.target, e.target)) for e in every.entries]
    return replace(every, entries=entries).within(list(study.config.targets), [])
