"""`provenbench report`."""

from pathlib import Path

import click

from provenbench.cli import options
from provenbench.study.overrides import Overrides


@click.command()
@options.study
def report(root: Path, overrides: Overrides) -> None:
    """Write the report as HTML and Markdown, and its figures as a PDF."""
    from provenbench.study.loading import load_study
    from provenbench.sweep.launch import update_outputs

    with load_study(root, overrides).results.locked():
        update_outputs(root, overrides, "report_documents")
    click.echo("Wrote results/report.html, results/report.md and results/report.pdf", err=True)
