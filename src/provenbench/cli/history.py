"""`provenbench history`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.model.errors import Problem, suggest
from provenbench.study.overrides import Overrides


@click.command()
@options.target
@options.formats("table", "json")
@options.study
def history(root: Path, overrides: Overrides, targets: Sequence[str], form: str) -> None:
    """List each target's results by date, and what changed between them."""
    from provenbench.analysis.history import history_of
    from provenbench.analysis.sides import targets_in
    from provenbench.records.evidence import evidence_of
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    evidence = evidence_of(load_study(root, overrides))
    for name in set(targets) - set(known := targets_in(evidence)):
        raise Problem(f"--target: no such target `{name}`; {suggest(name, known)}")
    rows = history_of(e for e in evidence.entries if e.target in (targets or known))
    if form == "json":
        sys.stdout.write(exports.as_json(rows))
        return
    for row in rows:
        row["date"], row["changed"] = (row["date"] or "")[:19], "; ".join(row["changed"])
        row["records"] = ", ".join(f"{count} {name}" for name, count in row["records"].items())
    if rows:
        terminal.print_table(list(rows[0]), ([str(v or "") for v in row.values()] for row in rows))
    else:
        click.echo("No results yet.")
