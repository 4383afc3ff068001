"""Writes the tables, and remembers what each was made from."""

from collections.abc import Sequence

from provenbench import __version__
from provenbench.analysis.rows import Row
from provenbench.files.digests import digest


def data_digest(rows: Sequence[Row]) -> str:
    return digest([__version__, rows])
