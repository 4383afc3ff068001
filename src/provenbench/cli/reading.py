"""Commands that read stored results. They never probe."""

import sys
from pathlib import Path

import click


@click.command()
@click.option("--all", "everything", is_flag=True, help="Add every other stored record.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json", "markdown"], case_sensitive=False),
    default="table",
)
@click.pass_obj
def results(root: Path, everything: bool, form: str) -> None:
    """Print or export the rows."""
    from provenbench.analysis.rows import study_rows
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    rows = study_rows(load_study(root), everything=everything)
    if form == "table":
        terminal.print_rows(rows, ids=everything)
    else:
        sys.stdout.write(getattr(exports, f"as_{form}")(rows))


COMMANDS = [results]
