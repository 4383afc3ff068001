"""Versions of the files that workloads both read and write, such as a library's database.

The content of such a file changes with every process, so it cannot be the file's version. The
version is a random name instead, which holds for as long as only the study's jobs change the file.
"""

import contextlib
import json
import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from provenbench.files.disk import write_whole
from provenbench.files.layout import Results

_Signature = list[int] | None


class StateFiles:
    """The state files that are as a job last left them. Names are those of `short_path`."""

    def __init__(self, study: Path) -> None:
        self._study, self._list = study, Results(study / "results").state_files
        stored: dict[str, tuple[str, _Signature]] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):
            stored = json.loads(self._list.read_bytes())
        self.versions = {
            name: version
            for name, (version, signature) in stored.items()
            if signature == self._signature(name)
        }

    def leave(self, names: Iterable[str]) -> dict[str, str]:
        """Accept what a job has done to every state file, and return the uses of the named ones."""
        uses = {f"state:{n}": self.versions.setdefault(n, secrets.token_hex(6)) for n in names}
        if self.versions:
            stored = {name: (v, self._signature(name)) for name, v in self.versions.items()}
            write_whole(self._list, json.dumps(stored))
        return uses

    def _signature(self, name: str) -> _Signature:
        try:
            status = (self._study / os.path.expanduser(name)).stat()  # noqa: PTH111
        except OSError:
            return None
        return [status.st_size, status.st_mtime_ns]
