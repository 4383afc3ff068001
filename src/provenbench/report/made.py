"""Writes the tables, and remembers what each was made from."""

from collections.abc import Sequence
from pathlib import Path

from provenbench import __version__
from provenbench.analysis.rows import Row
from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results
from provenbench.report.exports import as_csv


def data_digest(rows: Sequence[Row]) -> str:
    return digest([__version__, rows])


def write_table(results: Results, path: Path, rows: Sequence[Row]) -> None:
    if not results.is_made_from(path, data_digest(rows)):
        write_whole(path, as_csv(rows))
        write_whole(results.made_from(path), data_digest(rows))
