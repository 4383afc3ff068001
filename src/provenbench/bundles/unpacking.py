"""Unpacks a bundle's study atomically, never over existing files, and marks it as untrusted."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from provenbench.bundles.bag import is_safe
from provenbench.bundles.verifying import Bundle
from provenbench.files.digests import path_digest
from provenbench.files.disk import is_locked, locked
from provenbench.files.layout import CONFIG, PUBLISHED
from provenbench.model.errors import Problem
from provenbench.study import received
from provenbench.study.folder import write_scaffold

_STAGE = ".provenbench-unpacking-"
# Snakemake would run these by itself, or they would pass for this machine's results.
_NEVER_UNPACKED = ("Snakefile", "workflow/Snakefile", "profiles/", "results/", ".snakemake/")
# Top-level names that a bundle may not supply. Snakemake and Matplotlib would load the first four
# unasked, and provenbench writes the rest. Some file systems ignore case, so these are lower case.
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


@contextlib.contextmanager
def whole_or_nothing(
    folder: Path, *, must_be_empty: bool = False, optional: Collection[str] = (".gitignore",)
) -> Iterator[Path]:
    """Yield an empty staging folder, whose files move into `folder` once the block has succeeded.

    After an error, such as a full disk, `folder` is as it was. A name that `folder` already has is
    an error too, except for the top-level names in `optional`, where the existing file is kept.
    """
    with contextlib.ExitStack() as undo:
        for missing in [p for p in (*reversed(folder.parents), folder) if not p.exists()]:
            missing.mkdir()
            undo.callback(_remove_if_empty, missing)
        for abandoned in folder.glob(f"{_STAGE}*"):  # left by a process that was killed
            if not is_locked(abandoned):
                shutil.rmtree(abandoned)
        if must_be_empty and any(folder.iterdir()):
            raise Problem(f"{folder} is not empty; nothing was written")
        with tempfile.TemporaryDirectory(prefix=_STAGE, dir=folder) as name, locked(Path(name)):
            yield Path(name)
            _move_all(list(_moves(Path(name), folder, optional)))
        undo.pop_all()


def _moves(stage: Path, folder: Path, optional: Collection[str]) -> Iterator[tuple[Path, Path]]:
    """List the renames that merge `stage` into `folder`. The config is last: it marks a study."""
    for source in sorted(stage.iterdir(), key=lambda path: path.name in Path(CONFIG).parts):
        destination = folder / source.name
        if not os.path.lexists(destination):
            yield source, destination
        elif source.is_dir() and destination.is_dir() and not destination.is_symlink():
            yield from _moves(source, destination, ())
        elif source.name not in optional:
            raise Problem(f"{destination} exists already; nothing was written")


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    with contextlib.ExitStack() as undo:
        for source, destination in moves:
            source.rename(destination)
            undo.callback(destination.rename, source)
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def unpack_study(bundle: Bundle, stage: Path) -> None:
    """Write a bundle's study into an empty folder, such as the one from `whole_or_nothing`."""
    for name in bundle.bag.under("data/study/"):
        if not name.startswith(_NEVER_UNPACKED):
            bundle.bag.extract(f"data/study/{name}", stage / name)
    for name in bundle.index.stand_ins:
        if is_safe(name) and not name.startswith(_NEVER_UNPACKED):
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).touch()
    _mark_as_received(bundle, stage)


def _mark_as_received(bundle: Bundle, stage: Path) -> None:
    """Add a Snakefile, profiles, and `confined.txt`, which lists what the code may read.

    `stage` holds the bundle's files, and is inside the folder that they are about to move to.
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
    # A path that the folder already has is the user's, so the bundle's code may not read it.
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
