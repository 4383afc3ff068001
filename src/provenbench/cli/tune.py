from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench.cli import options
from provenbench.measure.tune import BUDGET_S
from provenbench.study.request import Request, StudyFolder


@click.command()
@options.target
@options.workload
@click.option(
    "--budget",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e7, min_open=True),
    default=BUDGET_S,
    show_default=True,
    help="For the whole search; confirming the winners comes on top.",
)
@click.option("--case", metavar="AXIS=VALUE", multiple=True, help="Only cases with this value.")
@click.argument("files", metavar="[CLBLAST.json...]", nargs=-1, type=options.EXISTING_FILE)
@options.study
def tune(
    folder: StudyFolder, /, budget: float, files: Sequence[Path], case: Sequence[str], **asked: Any
) -> None:
    """Search each case's parameters on each target, or take those of CLBlast's own tuners."""
    from provenbench.measure.tune import tuner
    from provenbench.report.text.terminal import printable
    from provenbench.sweep.outputs import update_outputs

    study, request = folder.load(), Request(**asked)
    with study.results.locked():
        try:
            said = (
                tuner.adopt(study, request, files)
                if files
                else tuner.tune(study, request, budget, case)
            )
            for line in said:
                click.echo(printable(line))
        finally:
            update_outputs(study)  # results of other parameters are no longer current
    click.echo("The grids are in results/tuned. `provenbench run` measures the winners.", err=True)
