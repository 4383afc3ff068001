"""`provenbench report`."""

from pathlib import Path

import click

from provenbench.cli import options
from provenbench.study.overrides import Overrides


@click.command()
@options.study
def report(root: Path, overrides: Overrides) -> None:
    """Write the report as HTML and Markdown, and its figures as a PDF."""
    from provenbench.files.disk import write_whole
    from provenbench.report import figures, outputs
    from provenbench.report.contents import contents_of
    from provenbench.report.page.rendering import as_markdown
    from provenbench.study.loading import load_study

    study = load_study(root, overrides)
    path = study.results.report
    with study.results.locked():
        outputs.write_all(study)
        contents = contents_of(study)
        write_whole(path.with_suffix(".md"), as_markdown(contents))
        figures.write_pdf(contents.charts, contents.title, path.with_suffix(".pdf"))
    click.echo("Wrote results/report.html, results/report.md and results/report.pdf", err=True)
