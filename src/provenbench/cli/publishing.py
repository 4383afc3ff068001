"""The commands that write and read bundles."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.cli.options import EXISTING_FILE, FOLDER
from provenbench.cli.sweeps import run_sweep
from provenbench.files.layout import require_room
from provenbench.model.errors import Problem
from provenbench.study.received import is_waived
from provenbench.study.request import Request, StudyFolder

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--output", "-o", metavar="FILE.zip", type=FILE, help="Default: results/bundle.zip.")
@click.option("--packages", is_flag=True, help="Add the environments' packages.")
@click.option("--logs", is_flag=True, help="Add what failed cases printed.")
@click.option("--sign", metavar="KEY", type=EXISTING_FILE, help="Sign it with this SSH key.")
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


@click.command()
@click.argument("path", metavar="BUNDLE", type=Path)
@click.option(
    "--signer", metavar="KEY.pub", type=EXISTING_FILE, help="Require this key's signature."
)
def verify(path: Path, signer: Path | None) -> None:
    """Check a bundle, offline. Nothing in it is run."""
    from provenbench.bundles.drawing import check_drawings
    from provenbench.bundles.verifying import verified
    from provenbench.report.text.terminal import printable

    with verified(path, signer) as bundle:
        for line in bundle.description(check_drawings(bundle)):
            click.echo(printable(line))


@click.command()
@click.argument("path", metavar="BUNDLE", type=Path)
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--device", metavar="NAME", help="The device: part of its name, or a PCI address.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before running its code.")
@click.option("--unpack-only", is_flag=True, help="Make the study, and run nothing.")
@options.unconfined
def reproduce(path: Path, folder: Path, device: str | None, yes: bool, unpack_only: bool) -> None:
    """Unpack a bundle as a study, measure it here, and say which comparisons held.

    The bundle's code runs confined. The exit status is 1 if a comparison did not hold.
    """
    from provenbench.analysis.compare.comparison import compare
    from provenbench.analysis.compare.selections import whole
    from provenbench.analysis.verdict import THRESHOLD
    from provenbench.bundles import reproducing
    from provenbench.bundles.lookup import published_selection
    from provenbench.bundles.verifying import verified
    from provenbench.environments.runtimes import require_confinement
    from provenbench.records.evidence import evidence_of
    from provenbench.report.text import answers, checkup, comparisons
    from provenbench.report.text.terminal import printable
    from provenbench.study.loading import Study, load_study

    def review(study: Study) -> None:
        for line in reproducing.code_to_run(published, study):
            click.echo(printable(line), err=True)
        if not unpack_only and not is_waived():
            require_confinement(study)
        if unpack_only or yes:
            return
        if not (sys.stdin and sys.stdin.isatty()):
            raise Problem(
                "There is no terminal to ask on, so nothing was unpacked or run. Add `--yes` to "
                "run this code, or `--unpack-only` to read it first"
            )
        click.confirm("Run it?", abort=True, err=True)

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
    comparisons.print_comparison(rows, (theirs.name, ours.name), THRESHOLD, brief=True)
    both = (answers.current_results(side, study) for side in (published.evidence, evidence))
    claims = answers.reproduction_of(*both)
    answers.print_reproduction(claims)
    for where, side in ("published", published.evidence), ("on this machine", evidence):
        if verdict := checkup.verdict_lines(side.today):
            click.echo("\n  ".join(map(printable, [f"The checkup, {where}:", *verdict])))
    # Times by another version of the method have no ratio, but their speed-ups can still hold.
    has_tested_claim = any(claim.outcome not in ("not measured", "no claim") for claim in claims)
    if not status and not has_tested_claim and all(row.outcome.ratio is None for row in rows):
        sys.exit("Nothing was reproduced; `provenbench devices` there lists this machine's devices")
    sys.exit(status or int(any(claim.outcome == "did not hold" for claim in claims)))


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
