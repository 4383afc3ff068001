"""Holds the files that a command's `keep` matched, until they are stored with its record."""

import contextlib
import shutil
import weakref
from collections.abc import Sequence
from pathlib import Path

from provenbench.files.disk import scratch_folder


class HeldFiles:
    """The kept files of a case's latest process, in a temporary folder."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._cleanup = contextlib.ExitStack()
        self._folder = Path()

    def replace(self, folder: Path, names: Sequence[str]) -> None:
        """Copy some files of a folder, in place of the earlier ones."""
        self._cleanup.close()
        self._folder, self.names = self._cleanup.enter_context(scratch_folder()), list(names)
        weakref.finalize(self, self._cleanup.close)
        _copy(names, folder, self._folder)

    def store_in(self, folder: Path) -> None:
        _copy(self.names, self._folder, folder)
        self._cleanup.close()


def _copy(names: Sequence[str], source: Path, destination: Path) -> None:
    for name in names:
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, destination / name)
