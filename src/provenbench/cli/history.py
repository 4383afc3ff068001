import sys
from collections.abc import Sequence

import click

from provenbench.cli import options
from provenbench.model.errors import Problem, suggest
from provenbench.model.numerals import counted
from provenbench.study.request import StudyFolder


@click.command()
@options.target
@click.option("--changes", is_flag=True, help="List steps and drifts along commits or dates.")
@options.threshold
@options.formats("table", "json", "markdown")
@options.study
def history(
    folder: StudyFolder, targets: Sequence[str], changes: bool, threshold: float, form: str
) -> None:
    """List each target's results by date, and what changed between them."""
    from provenbench.analysis.compare.selections import targets_in
    from provenbench.analysis.history import changes_in, history_of, unjudged_in
    from provenbench.analysis.points import points_of
    from provenbench.records.evidence import evidence_of
    from provenbench.report.text import exports, tables, terminal

    evidence = evidence_of(folder.load())
    for name in set(targets) - set(known := targets_in(evidence)):
        raise Problem(f"--target: no such target `{name}`; {suggest(name, known)}")
    entries = [entry for entry in evidence.entries if entry.target in (targets or known)]
    unjudged = 0
    if changes:
        points = points_of(entries)
        found, unjudged = list(changes_in(points, threshold)), unjudged_in(points)
        values: object = [change.for_json() for change in found]
        lines, nothing = list(map(tables.change_cells, found)), "No steps."
    else:
        values = runs = list(history_of(entries))
        lines, nothing = list(map(tables.run_cells, runs)), "No results yet."
    if form == "json":
        sys.stdout.write(exports.as_json(values))
    elif not lines:
        click.echo(nothing)
    elif form == "markdown":
        sys.stdout.write(exports.markdown_table(list(lines[0]), [[*c.values()] for c in lines]))
    else:
        terminal.print_table(list(lines[0]), [[*cells.values()] for cells in lines])
    if unjudged:
        left_out = f"{counted(unjudged, 'result')} that failed or stayed disturbed"
        click.echo(f"\nThis leaves out {left_out}, which could hide a step.", err=form == "json")
