import sys
from collections.abc import Sequence

import click

from provenbench.cli import options
from provenbench.model.errors import Problem, suggest
from provenbench.study.overrides import StudyFolder


@click.command()
@options.target
@options.formats("table", "json")
@options.study
def history(folder: StudyFolder, targets: Sequence[str], form: str) -> None:
    """List each target's results by date, and what changed between them."""
    from provenbench.analysis.compare.selections import targets_in
    from provenbench.analysis.history import Run, history_of
    from provenbench.records.evidence import evidence_of
    from provenbench.report import exports, terminal

    evidence = evidence_of(folder.load())
    for name in set(targets) - set(known := targets_in(evidence)):
        raise Problem(f"--target: no such target `{name}`; {suggest(name, known)}")
    runs = list(history_of(e for e in evidence.entries if e.target in (targets or known)))

    def cells(run: Run) -> list[str]:
        records = ", ".join(f"{count} {name}" for name, count in run.records.items())
        date, changed = (run.date or "")[:19], "; ".join(run.changed)
        shown = {"date": date, "records": records, "changed": changed}
        return [str(value or "") for value in (vars(run) | shown).values()]

    if form == "json":
        sys.stdout.write(exports.as_json(runs))
    elif runs:
        terminal.print_table(list(vars(runs[0])), map(cells, runs))
    else:
        click.echo("No results yet.")
