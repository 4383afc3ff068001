"""Refuses to write where that would destroy a file that provenbench did not write."""

import os
from collections.abc import Callable
from pathlib import Path

from provenbench.model.errors import Problem


def is_own_file(path: Path, recognises: Callable[[Path], bool]) -> bool:
    """Say whether `path` is a plain file with content that `recognises` accepts.

    provenbench writes no links and no folders in place of its files, so those are the user's.
    """
    try:
        return not path.is_symlink() and path.is_file() and recognises(path)
    except FileNotFoundError:  # a job has just removed it
        return False


def require_replaceable(
    path: Path,
    recognises: Callable[[Path], bool] = lambda _: False,
    remedy: str = "Move or rename it, and run again",
) -> None:
    """Raise a Problem unless `path` is free, or holds a file that provenbench wrote.

    `recognises` tells such a file by its content. By default, no existing file may be replaced.
    """
    nearest = next(folder for folder in path.parents if os.path.lexists(folder))
    if not nearest.is_dir():
        raise Problem(f"{nearest} is not a folder, and provenbench needs one there. {remedy}")
    if is_own_file(path, recognises) or not os.path.lexists(path):
        return
    if path.is_symlink():
        found = "is a link that provenbench did not make"
    elif path.is_dir():
        found = "is a folder"
    else:
        found = "was not written by provenbench, or was edited since"
    raise Problem(f"{path} {found}, so it is not replaced. {remedy}")
