"""SHA-256 digests of values, files and folders."""

import contextlib
import functools
import hashlib
import json
import os
import time
from collections.abc import Collection
from pathlib import Path
from stat import S_ISDIR, S_ISREG


def digest(value: object) -> str:
    """Return the SHA-256 digest of a JSON value. The order of its keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def files_under(folder: Path, excluded: Collection[Path] = ()) -> list[Path]:
    """List a folder's files in order, except those in `excluded`, `__pycache__` and `.git`.

    A link to a folder is followed, unless that folder holds the link.
    """
    return [Path(entry) for entry in entries_under(folder, excluded)]


def entries_under(folder: Path, excluded: Collection[Path] = ()) -> list[os.DirEntry[str]]:
    """List the same files as `files_under`, several times as fast, with their `stat` cached."""
    files: list[os.DirEntry[str]] = []
    left_out = set(map(str, excluded))

    def visit(parent: str, ancestors: tuple[str, ...]) -> None:
        with contextlib.suppress(PermissionError, FileNotFoundError, NotADirectoryError):
            for entry in sorted(os.scandir(parent), key=lambda entry: entry.name):
                if entry.name in ("__pycache__", ".git") or entry.path in left_out:
                    continue
                try:
                    mode = entry.stat().st_mode
                except OSError:  # such as a broken link
                    continue
                if S_ISREG(mode):
                    files.append(entry)
                elif S_ISDIR(mode):
                    real = f"{os.path.realpath(entry).rstrip('/')}/"
                    if not any(ancestor.startswith(real) for ancestor in ancestors):
                        visit(entry.path, (*ancestors, real))

    visit(str(folder), (f"{os.path.realpath(folder)}/",))
    return files


def path_digest(path: Path) -> str | None:
    """Digest a file's bytes or a folder's files. Return None if the path is neither."""
    if path.is_dir():
        return digest({str(p.relative_to(path)): path_digest(p) for p in files_under(path)})
    if not path.is_file():
        return None
    stat = path.stat()
    if unsettled_s(stat.st_ctime_ns):
        return _file_digest.__wrapped__(path)
    # Unlike mtime, ctime cannot be set back, so an edit always misses the cache.
    return _file_digest(path, stat.st_ino, stat.st_size, stat.st_ctime_ns)


def unsettled_s(changed_ns: int) -> float:
    """Return for how many more seconds a file could change without getting a new timestamp.

    File timestamps advance with the kernel's tick, or by whole seconds as on Lustre.
    """
    step_s = 0.02 if changed_ns % 10**9 else 1.02
    return min(step_s, max(0, changed_ns / 1e9 + step_s - time.time()))


@functools.cache
def _file_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
