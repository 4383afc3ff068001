"""The version that a use has now. `provenbench.model.uses` says what a use is."""

import os
from pathlib import Path

from provenbench.files.digests import path_digest
from provenbench.model.facts import Software
from provenbench.provenance import revisions


def version_now(use: str, study: Path, software: Software) -> str | None:
    """Read a file's or source's version from the disk, and any other from a probe's `software`."""
    kind, _, name = use.partition(":")
    if kind == "file":
        return path_digest(study / os.path.expanduser(name))  # noqa: PTH111
    if kind == "source":
        return revisions.source_digest(study, name)
    if kind == "commit":
        return revisions.commit_of(study, *name.split(" at ", 1))
    return software.get(use)


def belongs_to_study(use: str) -> bool:
    """Say whether a use belongs to the study, and not to the machine that ran it."""
    kind, _, name = use.partition(":")
    return kind in ("source", "commit") or (kind == "file" and not name.startswith(("/", "~/")))
