"""Tells whether a path that other people's code chose lies where it may."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path


class Places:
    """Files and folders. A path is in them if it lies within one once its links are followed."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._prefixes = tuple(f"{os.path.realpath(path).rstrip('/')}/" for path in paths)

    def __contains__(self, path: Path | str) -> bool:
        return f"{os.path.realpath(path)}/".startswith(self._prefixes)

    @contextlib.contextmanager
    def held(self, path: Path) -> Iterator[Path | None]:
        """Give a lasting name for a file or folder, or None if it is not in these places.

        The name is that of a descriptor, so it holds even if a running worker swaps the path for
        a link. A named pipe, which would block its reader, gives None too.
        """
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            yield None
            return
        try:
            name, mode = Path(f"/proc/{os.getpid()}/fd/{descriptor}"), os.fstat(descriptor).st_mode
            is_inside = f"{name.readlink()}/".startswith(self._prefixes)
            yield name if is_inside and (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) else None
        finally:
            os.close(descriptor)
