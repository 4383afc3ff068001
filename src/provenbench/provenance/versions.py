"""The version that a use has now. `provenbench.model.uses` says what a use is."""

import os
from collections.abc import Mapping
from pathlib import Path

from provenbench.files.digests import path_digest
from provenbench.provenance import revisions


def version_now(use: str, study: Path, software: Mapping[str, str | None]) -> str | None:
    """`software` is a probe's list of packages, libraries and programs."""
    kind, _, name = use.partition(":")
    if kind == "file":
        return path_digest(study / os.path.expanduser(name))  # noqa: PTH111
    if kind == "source":
        return revisions.source_digest(study, name)
    if kind == "commit":
        return revisions.commit_of(study, *name.split(" at ", 1))
    return software.get(use)


def is_the_studys(use: str) -> bool:
    """Whether a use is part of the workload, as opposed to the machine that ran it."""
    kind, _, name = use.partition(":")
    return kind in ("source", "commit") or (kind == "file" and not name.startswith(("/", "~/")))
