import itertools
import os
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.model.errors import Problem
from provenbench.study.request import StudyFolder


@click.command()
@click.argument("bundle", metavar="[BUNDLE]", required=False, type=Path)
@click.option(
    "--output",
    "-o",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for a bundle's report. Default: a new one, NAME-report.",
)
@options.study
def report(folder: StudyFolder, bundle: Path | None, output: Path | None) -> None:
    """Write the report as HTML and Markdown, and its figures as a PDF.

    With BUNDLE, draw that bundle's report anew from its records. Nothing in it is run.
    """
    if bundle:
        if folder.overrides:
            raise Problem("a bundle's config is fixed, so it takes no --config or --configfile")
        written = _report_of_bundle(bundle, output)
    elif output:
        raise Problem("--output is for a bundle's report; a study's is written to results/")
    else:
        written = _report_of_study(folder)
    click.echo(
        f"Wrote {written}/report.html, {written}/report.md and {written}/report.pdf", err=True
    )


def _report_of_study(folder: StudyFolder) -> Path:
    from provenbench.sweep.outputs import update_outputs

    study = folder.load()
    with study.results.locked():
        update_outputs(study, documents=True)
    return Path("results")


def _report_of_bundle(path: Path, output: Path | None) -> Path:
    from provenbench.bundles.drawing import drawing_of
    from provenbench.bundles.reproducing import whole_or_nothing
    from provenbench.bundles.verifying import verified

    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (Path(f"{path.stem}-report{suffix}") for suffix in suffixes)
    output = output or next(name for name in names if not os.path.lexists(name))
    with verified(path) as bundle, whole_or_nothing(output) as stage:
        drawing_of(bundle).write_report(stage)
    return output
