"""A cached folder's manifest: each file's size and time, kept beside it to detect damage."""

import contextlib
import json
import os
from pathlib import Path

from provenbench.files.disk import write_whole


def write(folder: Path) -> None:
    names = (
        f"{parent}/{name}"[len(str(folder)) + 1 :]
        for parent, _, files in os.walk(folder)
        for name in files
    )
    write_whole(path_of(folder), json.dumps({name: _state(folder, name) for name in names}))


def changed_files(folder: Path) -> list[str] | None:
    """List the files that changed or vanished. Return None if the folder has no manifest."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        listed = json.loads(path_of(folder).read_bytes())
        return [name for name, state in listed.items() if _state(folder, name) != state]
    return None


def path_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.seal")


def _state(folder: Path, name: str) -> list[int] | None:
    with contextlib.suppress(OSError):
        stat = os.lstat(f"{folder}/{name}")
        return [stat.st_size, stat.st_size and stat.st_mtime_ns]  # empty files serve as marks
    return None
