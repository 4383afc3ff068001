"""`provenbench diagnose`."""

import sys
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.study.overrides import Overrides


@click.command()
@options.formats("table", "json")
@options.study
def diagnose(root: Path, overrides: Overrides, form: str) -> None:
    """Question the stored results: plateaus, inversions, outliers, noise and more."""
    from provenbench.analysis.diagnoses import findings_of
    from provenbench.records.evidence import evidence_of
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    findings = [
        finding.as_row() for finding in findings_of(evidence_of(load_study(root, overrides)))
    ]
    if form == "json":
        sys.stdout.write(exports.as_json(findings))
        return
    for finding in findings:
        mark = f" ({finding['evidence']})" * (finding["evidence"] != "current")
        click.echo(terminal.printable(f"{finding['kind']}{mark}: {finding['sentence']}"))
        click.echo(terminal.printable(f"  Next: {finding['next_experiment']}") + "\n")
    if not findings:
        click.echo("No findings.")
