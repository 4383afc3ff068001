"""Finds a side of a comparison in this study, in another, or in a bundle."""

import functools
from dataclasses import replace
from pathlib import Path

from provenbench.analysis.compare.selections import Selection, selection_of, targets_in, whole
from provenbench.bundles.verifying import verified
from provenbench.files.layout import CONFIG
from provenbench.model.errors import Problem
from provenbench.records.evidence import Evidence, evidence_of
from provenbench.study.loading import load_study
from provenbench.study.overrides import NO_OVERRIDES, Overrides


def find_side(word: str, root: Path, overrides: Overrides) -> Selection:
    """Return the results that a word names. A word that is a target's name is not a path."""
    in_a_study = bool(overrides) or (root / CONFIG).exists()
    if not in_a_study or word not in targets_in(_evidence(root, overrides)):
        if word and Path(word[:1000]).exists():
            return whole(word, _evidence(Path(word)))
        path, _, part = word.partition(":")
        if path and part and Path(path).exists():
            return replace(selection_of(part, _evidence(Path(path))), name=word)
    if not in_a_study:
        raise Problem(f"no such study folder or bundle `{word}`, and this folder is no study")
    return selection_of(word, _evidence(root, overrides))


@functools.cache
def _evidence(path: Path, overrides: Overrides = NO_OVERRIDES) -> Evidence:
    if path.is_dir():
        return evidence_of(load_study(path, overrides))
    with verified(path) as bundle:
        return bundle.evidence
