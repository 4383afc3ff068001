import sys
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.model.errors import Problem
from provenbench.study.received import is_waived
from provenbench.study.request import Request
from provenbench.sweep.launch import run_sweep


@click.command()
@click.argument("path", metavar="BUNDLE", type=Path)
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--device", metavar="NAME", help="Measure on the device with this in its name.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before running its code.")
@click.option("--unpack-only", is_flag=True, help="Make the study, and run nothing.")
@options.unconfined
def reproduce(path: Path, folder: Path, device: str | None, yes: bool, unpack_only: bool) -> None:
    """Unpack a bundle as a study, measure it here, and say which comparisons held.

    The bundle's code runs confined. The exit status is 1 if a comparison did not hold.
    """
    from provenbench.analysis.compare.comparison import compare
    from provenbench.analysis.compare.selections import whole
    from provenbench.bundles import reproducing
    from provenbench.bundles.lookup import published_selection
    from provenbench.bundles.verifying import verified
    from provenbench.environments.runtimes import require_confinement
    from provenbench.records.evidence import evidence_of
    from provenbench.report.text.answers import current_results, print_reproduction, reproduction_of
    from provenbench.report.text.comparisons import print_comparison
    from provenbench.report.text.terminal import printable
    from provenbench.study.loading import Study, load_study

    def review(study: Study) -> None:
        for line in reproducing.code_to_run(published, study):
            click.echo(printable(line), err=True)
        if not unpack_only and not is_waived():
            require_confinement(study)
        if not unpack_only and not yes:
            _ask()

    with verified(path) as published:
        reproducing.unpack(published, folder, review)
    click.echo(printable(f"Unpacked into {folder}"), err=True)
    if unpack_only:
        return
    for line in reproducing.fit_to_this_machine(folder, device):
        click.echo(printable(line), err=True)
    status = run_sweep(folder, Request(), stdout=sys.stderr)
    study = load_study(folder)
    evidence = evidence_of(study, everything=False)
    ours = whole("this machine", evidence)
    theirs = published_selection(published.evidence, study)
    rows = compare(theirs, ours)
    print_comparison(rows, (theirs.name, ours.name), brief=True)
    both = (current_results(side, study) for side in (published.evidence, evidence))
    claims = reproduction_of(*both)
    print_reproduction(claims)
    if not status and all(row.outcome.ratio is None for row in rows):
        sys.exit("Nothing was reproduced; `provenbench devices` there lists this machine's devices")
    sys.exit(status or int(any(claim.outcome == "did not hold" for claim in claims)))


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise Problem(
            "There is no terminal to ask on, so nothing was unpacked or run. Add `--yes` to run "
            "this code, or `--unpack-only` to read it first"
        )
    click.confirm("Run it?", abort=True, err=True)
