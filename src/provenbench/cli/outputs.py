"""Writes the files that a command's options name, and never over a file of the user's."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

from provenbench.files import ownership
from provenbench.files.disk import write_whole
from provenbench.model.errors import Problem


class Output(NamedTuple):
    option: str
    noun: str
    suffixes: tuple[str, ...]
    is_ours: Callable[[Path], bool]
    signed: Callable[[str], str] = str

    def require_writable(self, path: Path | None) -> None:
        """Raise a Problem unless the file can be written. Call this before anything is measured."""
        if path is None:
            return
        if path.suffix.lower() not in self.suffixes:
            raise Problem(
                f"{self.option} {path}: {self.noun}'s name must end in {self.suffixes[0]}"
            )
        ownership.require_replaceable(
            path, self.is_ours, f"Move it, or choose another {self.option}"
        )
        try:
            tempfile.TemporaryFile(dir=next(filter(Path.exists, path.parents))).close()
        except OSError as error:
            why = f"its folder takes no file ({error.strerror})"
            raise Problem(f"{self.option} {path}: {why}") from None

    def write(self, path: Path, text: str) -> None:
        self.require_writable(path)  # a file may have been put there in the meantime
        write_whole(path, self.signed(text))
        click.echo(f"Wrote {path}", err=True)


PAGE = Output("--report", "a page", (".html", ".htm"), ownership.is_page, ownership.signed)
TRACE = Output("--trace", "a trace", (".json",), ownership.is_trace)
