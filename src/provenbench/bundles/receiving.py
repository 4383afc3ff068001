"""Marks a study that is being unpacked as other people's, so that its code runs confined."""

import os
import shutil
from pathlib import Path

from provenbench.bundles.bag import is_safe
from provenbench.bundles.verifying import Bundle
from provenbench.files.digests import path_digest
from provenbench.files.layout import PUBLISHED
from provenbench.model.errors import Problem
from provenbench.study import received
from provenbench.study.scaffold import write_scaffold

# Snakemake and Matplotlib would run or obey these by themselves. The others are provenbench's.
# They are compared in lower case, as some file systems do.
_RESERVED = (
    *("snakefile", "profiles", ".snakemake", "matplotlibrc"),
    *("results", PUBLISHED, received.LISTING),
)
_SNAKEFILE_START = """import os
import sys

# This study came from a bundle. Snakemake adds its folder to Python's path, where the bundle's
# files would be imported in place of installed modules.
here = os.path.realpath(workflow.basedir)
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]

from provenbench.study.received import keep_off_python_path

keep_off_python_path(here)

"""


def finish_study(bundle: Bundle, stage: Path) -> None:
    """Give a bundle's files a Snakefile, profiles, and the list of what their code may read.

    `stage` holds the files, and lies within the folder that they are about to move to.
    """
    for path in list(stage.iterdir()):
        if path.name.lower() in _RESERVED:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        else:
            _require_new(stage.parent / path.name)
    names = [str(path.relative_to(stage)) for path in stage.rglob("*")]
    to_add = [
        name
        for name in bundle.index.withheld
        if is_safe(name) and Path(name).parts[0].lower() not in _RESERVED
    ]
    # Only what the folder does not have yet is the bundle's.
    new = {name for name in (*names, *to_add) if not os.path.lexists(stage.parent / name)}
    topmost = [name for name in new if new.isdisjoint(map(str, Path(name).parents))]
    text = received.listing_text(str(path_digest(bundle.bag.path)), topmost)
    (stage / received.LISTING).write_text(text, "utf-8")
    write_scaffold(stage)
    (stage / "Snakefile").write_text(_SNAKEFILE_START + (stage / "Snakefile").read_text())


def _require_new(path: Path) -> None:
    """Keep a bundle's files out of folders from which the user's programs load code."""
    if path.is_dir() and path.name != "config":
        raise Problem(f"{path} exists already; nothing was written")
    if path.name.startswith(".") and path.parent.resolve() == Path.home().resolve():
        raise Problem(f"the bundle would write {path}; unpack it into an empty folder")
