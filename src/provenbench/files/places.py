"""Checks that a path chosen by untrusted code lies inside the allowed files and folders."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path


class Places:
    """A set of files and folders. `path in places` follows symbolic links before it compares."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._prefixes = tuple(f"{os.path.realpath(path).rstrip('/')}/" for path in paths)

    def __contains__(self, path: Path | str) -> bool:
        return f"{os.path.realpath(path)}/".startswith(self._prefixes)

    @contextlib.contextmanager
    def held(self, path: Path) -> Iterator[Path | None]:
        """Open a path, and yield its `/proc/PID/fd` name, or None if it is outside these places.

        That name stays valid even if a running worker swaps the path for a link. A named pipe also
        yields None, since it would block its reader.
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
