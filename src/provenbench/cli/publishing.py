"""Commands that make, check and rerun bundles."""

import subprocess
import sys
from pathlib import Path

import click

from provenbench.cli.sweeps import snakemake_call
from provenbench.sweep.request import Request

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--output",
    "-o",
    metavar="FILE.zip",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Default: results/bundle.zip.",
)
@click.option("--packages", is_flag=True, help="Add the environments' packages.")
@click.option("--sign", metavar="KEY", type=_FILE, help="Sign it with this SSH key.")
@click.pass_obj
def bundle(root: Path, output: Path | None, packages: bool, sign: Path | None) -> None:
    """Write the study and its evidence as one zip file."""
    from provenbench.bundles.packing import write_bundle
    from provenbench.study.loading import load_study

    study = load_study(root)
    output = output or root / "results/bundle.zip"
    with study.results.locked():
        write_bundle(study, output, packages=packages, key=sign)
    click.echo(f"Wrote {output}", err=True)


@click.command()
@click.argument("path", metavar="BUNDLE", type=Path)
@click.option("--signer", metavar="KEY.pub", type=_FILE, help="Require this key's signature.")
def verify(path: Path, signer: Path | None) -> None:
    """Check a bundle, offline. Nothing in it is run."""
    from provenbench.bundles.verifying import verified
    from provenbench.report.terminal import printable

    with verified(path, signer) as found:
        for line in found.account():
            click.echo(printable(line))


@click.command()
@click.argument("path", metavar="BUNDLE", type=Path)
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--device", metavar="NAME", help="Measure on the device with this in its name.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before running its code.")
@click.option("--unpack-only", is_flag=True, help="Make the study, and run nothing.")
def reproduce(path: Path, folder: Path, device: str | None, yes: bool, unpack_only: bool) -> None:
    """Unpack a bundle as a study, measure it here, and compare with what was published."""
    from provenbench.analysis.comparison import compare
    from provenbench.analysis.sides import whole
    from provenbench.bundles import reproducing
    from provenbench.bundles.verifying import verified
    from provenbench.records.evidence import evidence_of
    from provenbench.report.comparisons import print_comparison
    from provenbench.report.terminal import printable
    from provenbench.study.loading import load_study

    with verified(path) as published:
        reproducing.unpack(published, folder)
        for line in reproducing.code_to_run(published, load_study(folder)):
            click.echo(printable(line), err=True)
    if unpack_only:
        return
    if sys.stdin.isatty() and not yes:
        click.confirm("Run it?", abort=True, err=True)
    for line in reproducing.fit_to_this_machine(folder, device):
        click.echo(printable(line), err=True)
    words, variables = snakemake_call(folder, Request())
    status = subprocess.run(words, env=variables, cwd=folder, stdout=sys.stderr).returncode
    study = load_study(folder)
    ours = whole("this machine", evidence_of(study, everything=False))
    theirs = whole("published", published.evidence).within(list(study.config.targets), [])
    rows = compare(theirs, ours)
    print_comparison(rows, (theirs.name, ours.name))
    if not status and all(row["ratio"] is None for row in rows):
        sys.exit("Nothing was reproduced; `provenbench devices` there lists this machine's devices")
    sys.exit(status)


COMMANDS = [bundle, verify, reproduce]
