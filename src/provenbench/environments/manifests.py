"""A cached folder's manifest: each file's size and time, kept beside it to detect damage."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from provenbench.files.disk import write_whole


def write(folder: Path) -> None:
    states = {name: _state(folder, name) for name in _names_in(folder)}
    write_whole(path_of(folder), json.dumps(states))


def changed_files(folder: Path) -> list[str] | None:
    """List the files that changed or vanished. Return None if the folder has no manifest."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        listed = json.loads(path_of(folder).read_bytes())
        return [name for name, state in listed.items() if _state(folder, name) != state]
    return None


def unlisted_files(folder: Path) -> list[str]:
    """List the files that the manifest lacks. A folder with no manifest is an unfinished build."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        listed = json.loads(path_of(folder).read_bytes())
        # A link to a folder counts as a file once that folder is gone.
        unlisted = (name for name in _names_in(folder) if name not in listed)
        return [name for name in unlisted if (folder / name).exists()]
    return []


def _names_in(folder: Path) -> Iterator[str]:
    for parent, _, files in os.walk(folder):
        yield from (f"{parent}/{name}"[len(str(folder)) + 1 :] for name in files)


def path_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.seal")


def _state(folder: Path, name: str) -> list[int] | None:
    with contextlib.suppress(OSError):
        stat = os.lstat(f"{folder}/{name}")
        return [stat.st_size, stat.st_size and stat.st_mtime_ns]  # empty files serve as marks
    return None
