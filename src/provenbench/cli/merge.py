from collections.abc import Sequence
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.files.layout import require_room
from provenbench.study.request import StudyFolder


@click.command()
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True, type=Path)
@options.study
def merge(folder: StudyFolder, bundles: Sequence[Path]) -> None:
    """Join other machines' bundles into this study. An empty folder becomes a study."""
    from provenbench.bundles.merging import merge_bundles
    from provenbench.sweep.outputs import update_outputs

    require_room(folder.root)  # the tables could not be updated afterwards
    for line in merge_bundles(folder, bundles):
        click.echo(line, err=True)
    study = folder.load()
    with study.results.locked():
        update_outputs(study)
