"""The files through which one sweep's jobs follow each other.

A job that meets a problem writes it into its stamp and still succeeds. Snakemake then goes on to
the other targets and the tables, and the sweep fails at its end.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from provenbench.files.disk import write_whole
from provenbench.model.errors import Problem

FOLDER = Path(".snakemake/provenbench")
STARTED = FOLDER / "started"
"""Newer than every result, so a rule that has it as an input runs."""
PROGRESS = FOLDER / "progress"


def write_stamp(path: Path, problem: Problem | None) -> None:
    write_whole(path, json.dumps([str(problem), problem.exit_status] if problem else None))


def problems_in(paths: Iterable[Path]) -> dict[str, int]:
    """Each message, with its exit status."""
    return dict(filter(None, (json.loads(path.read_text()) for path in paths)))
