"""Tells a worker which files a case or a build must take from the build's folder."""

import os
from collections.abc import Mapping
from pathlib import Path

from provenbench.files.layout import Results
from provenbench.model.job import OwnBuild
from provenbench.provenance.declared_uses import Axes, case_uses, source_of
from provenbench.study.loading import StudyWorkload


def own_build(
    root: Path,
    workload: StudyWorkload,
    axes: Axes,
    folder: Path,
    written_outside: Mapping[str, int],
) -> OwnBuild:
    """Describe the build in `folder`, with the checkout's files that the config means to read."""
    entry = workload.entry
    assert entry.build
    source, ref = source_of(entry.build, axes)
    named = [use[5:] for use in case_uses(entry, axes, root) if use.startswith("file:")]
    if entry.uses and "file" in workload.source.locator:
        named.append(workload.source.locator["file"])
    tree = Results(root / "results").checkout_holding(folder)
    up = "../" * len(folder.relative_to(tree).parts)
    return {
        "folder": str(folder),
        "tree": str(tree),
        "checkout": str((root / source / up).resolve()) if source and ref else None,
        "named": [str(root / os.path.expanduser(name)) for name in named],  # noqa: PTH111
        "listed": [str(root / name) for name in (*entry.files, *workload.paths)],
        "written_outside": dict(written_outside),
    }
