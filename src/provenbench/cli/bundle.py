from pathlib import Path

import click

from provenbench.cli import options
from provenbench.study.request import StudyFolder

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--output", "-o", metavar="FILE.zip", type=FILE, help="Default: results/bundle.zip.")
@click.option("--packages", is_flag=True, help="Add the environments' packages.")
@click.option("--logs", is_flag=True, help="Add what failed cases printed.")
@click.option(
    "--sign", metavar="KEY", type=options.EXISTING_FILE, help="Sign it with this SSH key."
)
@options.study
def bundle(
    folder: StudyFolder, output: Path | None, packages: bool, logs: bool, sign: Path | None
) -> None:
    """Write the study and its evidence as one zip file."""
    from provenbench.bundles.packing import require_replaceable, write_bundle
    from provenbench.sweep.outputs import update_outputs

    study = folder.load()
    output = output or folder.root / "results/bundle.zip"
    require_replaceable(output)
    with study.results.locked():
        update_outputs(study)
        lines = write_bundle(study, output, packages=packages, logs=logs, key=sign)
    click.echo("\n".join([*lines, f"Wrote {output}"]), err=True)
