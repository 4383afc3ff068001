import sys

import click

from provenbench.cli import options
from provenbench.study.request import StudyFolder


@click.command()
@options.formats("table", "json")
@options.study
def diagnose(folder: StudyFolder, form: str) -> None:
    """Question the stored results: plateaus, inversions, outliers, noise and more."""
    from provenbench.analysis.diagnoses import findings_of
    from provenbench.records.evidence import evidence_of, marked
    from provenbench.report.text import exports, terminal

    findings = findings_of(evidence_of(folder.load()))
    if form == "json":
        sys.stdout.write(exports.as_json([finding.for_json() for finding in findings]))
        return
    for finding in findings:
        kind = marked(finding.kind, finding.evidence)
        click.echo(terminal.printable(f"{kind}: {finding.sentence}"))
        click.echo(terminal.printable(f"  Next: {finding.next_experiment}") + "\n")
    if not findings:
        click.echo("No findings.")
