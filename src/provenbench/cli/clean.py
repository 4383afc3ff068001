import click

from provenbench.cli import options
from provenbench.study.request import StudyFolder


@click.command()
@click.option("--all", "everything", is_flag=True, help="Free what this study uses, too.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list them.")
@options.study
def clean(folder: StudyFolder, everything: bool, dry_run: bool) -> None:
    """Free the images and caches that this study does not use.

    It removes only what provenbench wrote to the cache, and never touches results.
    """
    from provenbench.environments import cleaning
    from provenbench.files.disk import machine_lock

    study = folder.load() if folder.has_config and not everything else None
    with machine_lock(timed=True):  # no job may be using them
        for line in cleaning.clean(study, dry_run=dry_run):
            click.echo(line)
