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
    from provenbench.records.evidence import evidence_of, marked
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    findings = findings_of(evidence_of(load_study(root, overrides)))
    if form == "json":
        sys.stdout.write(exports.as_json([finding.for_json() for finding in findings]))
        return
    for finding in findings:
        kind = marked(finding.kind, finding.evidence)
        click.echo(terminal.printable(f"{kind}: {finding.sentence}"))
        click.echo(terminal.printable(f"  Next: {finding.next_experiment}") + "\n")
    if not findings:
        click.echo("No findings.")
