import click

from provenbench.cli import options
from provenbench.study.overrides import StudyFolder


@click.command()
@options.study
def report(folder: StudyFolder) -> None:
    """Write the report as HTML and Markdown, and its figures as a PDF."""
    from provenbench.sweep.launch import update_outputs

    study = folder.load()
    with study.results.locked():
        update_outputs(study, "report_documents")
    click.echo("Wrote results/report.html, results/report.md and results/report.pdf", err=True)
