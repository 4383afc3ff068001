"""`provenbench clean`."""

from pathlib import Path

import click

from provenbench.cli import options
from provenbench.files.layout import CONFIG
from provenbench.study.overrides import Overrides


@click.command()
@click.option("--all", "everything", is_flag=True, help="Free what this study uses, too.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list them.")
@options.study
def clean(root: Path, overrides: Overrides, everything: bool, dry_run: bool) -> None:
    """Free the images and caches that this study does not use. Results are never touched."""
    from provenbench.environments import cleaning
    from provenbench.files.machine_lock import machine_lock
    from provenbench.study.loading import load_study

    configured = bool(overrides) or (root / CONFIG).exists()
    study = load_study(root, overrides) if configured and not everything else None
    with machine_lock(timed=True):  # no job may be using them
        for line in cleaning.clean(study, dry_run=dry_run):
            click.echo(line)
