"""`provenbench results`."""

import sys
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.study.overrides import Overrides


@click.command()
@click.option("--all", "everything", is_flag=True, help="Add every other stored record.")
@options.formats("table", "csv", "json", "markdown", "pts", "gbench")
@options.study
def results(root: Path, overrides: Overrides, everything: bool, form: str) -> None:
    """Print or export the rows."""
    from provenbench.analysis.rows import study_rows
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    study = load_study(root, overrides)
    if form in ("pts", "gbench"):
        from provenbench.analysis.points import points_of
        from provenbench.exporters import formats
        from provenbench.records.evidence import evidence_of

        entries = evidence_of(study, everything=everything).entries
        points = points_of(entry for entry in entries if entry.evidence != "excluded")
        sys.stdout.write(getattr(formats, f"as_{form}")(points, study.title))
        return
    rows = study_rows(study, everything=everything)
    if form == "table":
        terminal.print_rows(rows, ids=everything)
    else:
        sys.stdout.write(getattr(exports, f"as_{form}")(rows))
