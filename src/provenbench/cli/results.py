"""The commands that show a study's stored results, add to them, or withdraw them."""

import gc
import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench.cli import options
from provenbench.model.errors import Problem, suggest
from provenbench.model.numerals import counted
from provenbench.study.request import StudyFolder


@click.command()
@click.option("--all", "everything", is_flag=True, help="Add every other stored record.")
@options.formats("table", "csv", "json", "markdown", "latex", "pts", "gbench")
@options.study
def results(folder: StudyFolder, everything: bool, form: str) -> None:
    """Print or export the rows."""
    from provenbench.analysis.points import points_of, stored_points
    from provenbench.analysis.summary import rows_of, summary_of
    from provenbench.analysis.whole_study import whole_summary
    from provenbench.formats import export as formats
    from provenbench.records.evidence import evidence_of, lines_of
    from provenbench.records.store import Store
    from provenbench.report.text import exports, tables

    gc.disable()  # records and rows have no cycles, so collecting would only cost time
    study = folder.load()
    if export := {"pts": formats.as_pts, "gbench": formats.as_gbench}.get(form):
        entries = evidence_of(study, everything=everything).entries
        points = stored_points(entry for entry in entries if entry.evidence != "excluded")
        sys.stdout.write(export(points, study.title))
        return
    if form == "latex":
        from provenbench.report.text.latex import as_latex
        from provenbench.report.workload_results import workload_results

        points = points_of(evidence_of(study, everything=everything).entries)
        sys.stdout.write(as_latex(workload_results(points, study)))
        return
    summary = whole_summary(study) if everything else summary_of(lines_of(study))
    if form == "table":
        tables.print_summary(summary, ids=everything)
        if not everything and summary["median"].isna().all() and Store(study.results).paths():
            click.echo("No result is current. `results --all` lists the stored ones.", err=True)
        if any(workload.problems for workload in study.workloads.values()):
            tables.print_scores(lines_of(study))
    elif form == "csv":
        sys.stdout.write(exports.as_csv(summary))
    elif form == "json":
        sys.stdout.write(exports.as_json(exports.as_dicts(summary)))
    else:
        sys.stdout.write(exports.as_markdown(rows_of(summary)))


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

    study = folder.load()
    evidence = evidence_of(study)
    for name in set(targets) - set(known := [*study.config.stacks, *targets_in(evidence)]):
        raise Problem(f"--target: no such target `{name}`; {suggest(name, known)}")
    kept = folder.with_stacks(targets) or known
    entries = [entry for entry in evidence.entries if entry.target in kept]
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


@click.command()
@options.formats("table", "json")
@options.study
def diagnose(folder: StudyFolder, form: str) -> None:
    """Question the stored results: plateaus, inversions, outliers, noise and more."""
    from provenbench.analysis.diagnoses import findings_of
    from provenbench.analysis.points import latest_entries
    from provenbench.records.evidence import Gap, evidence_of, marked
    from provenbench.report.text import checkup, exports, terminal

    evidence = evidence_of(folder.load())
    findings = findings_of(evidence)
    if form == "json":
        sys.stdout.write(exports.as_json([finding.for_json() for finding in findings]))
        return
    for finding in findings:
        kind = marked(finding.kind, finding.evidence)
        click.echo(terminal.printable(f"{kind}: {finding.sentence}"))
        click.echo(terminal.printable(f"  Next: {finding.next_experiment}") + "\n")
    gaps = (line for line in evidence.today if isinstance(line, Gap))
    if verdict := checkup.verdict_lines([*latest_entries(evidence), *gaps]):
        click.echo(terminal.printable(verdict[0]))
    elif not findings:
        click.echo("No findings.")


@click.command()
@click.argument("bundle", metavar="[BUNDLE]", required=False, type=Path)
@click.option(
    "--output",
    "-o",
    metavar="DIR",
    type=options.FOLDER,
    help="The folder for a bundle's report. Default: a new one, NAME-report.",
)
@options.study
def report(folder: StudyFolder, bundle: Path | None, output: Path | None) -> None:
    """Write the report as HTML and Markdown, and its figures as a PDF.

    With BUNDLE, draw that bundle's report anew from its records. Nothing in it is run.
    """
    if bundle:
        if folder.overrides:
            raise Problem("a bundle's config is fixed, so it takes no --config or --configfile")
        from provenbench.bundles.drawing import drawing_of
        from provenbench.bundles.reproducing import whole_or_nothing
        from provenbench.bundles.verifying import verified

        suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        names = (Path(f"{bundle.stem}-report{suffix}") for suffix in suffixes)
        written = output or next(name for name in names if not os.path.lexists(name))
        with verified(bundle) as opened, whole_or_nothing(written) as stage:
            drawing_of(opened).write_report(stage)
    elif output:
        raise Problem("--output is for a bundle's report; a study's is written to results/")
    else:
        from provenbench.sweep.outputs import update_outputs

        study, written = folder.load(), Path("results")
        with study.results.locked():
            update_outputs(study, documents=True)
    stem = f"{written}/report"
    click.echo(f"Wrote {stem}.html, {stem}.md and {stem}.pdf", err=True)


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", help="Why. It is listed wherever the result is.")
@click.option("--undo", is_flag=True, help="Bring the result back.")
@options.study
def exclude(folder: StudyFolder, ids: Sequence[str], reason: str | None, undo: bool) -> None:
    """Withdraw a result. `results --all` shows the ids."""
    from provenbench.provenance.probe import now
    from provenbench.records import store
    from provenbench.records.evidence import evidence_of
    from provenbench.sweep.outputs import update_outputs

    if undo == bool(reason and reason.strip()):
        raise Problem("give either `--reason TEXT` or `--undo`")
    study = folder.load()
    study.results.require_outputs_replaceable(study.config.targets)
    with study.results.locked():
        entries, named = evidence_of(study).entries, {}
        for start in ids:
            searched = entries if len(start) >= 4 else []
            matches = [entry for entry in searched if entry.record.id.startswith(start.lower())]
            if len(matches) != 1:
                count = f"{len(matches)} results have" if matches else "no result has"
                raise Problem(f"{count} the id `{start}`; `provenbench results --all` shows them")
            if undo and matches[0].evidence != "excluded":
                raise Problem(f"{matches[0].record.id} is not excluded")
            named[matches[0].record.id] = matches[0]
        for name, entry in named.items():
            if reason and not undo:
                note = store.Exclusion(id=name, reason=reason.strip(), date=now())
                store.exclude(study.results, note)
            else:
                store.restore(study.results, name)
            what = f"{entry.record.workload} {entry.record.case}".strip()
            click.echo(f"{'Restored' if undo else 'Excluded'} {what} on {entry.target}", err=True)
        update_outputs(study)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--target", metavar="NAME", help="The system's name.")
@click.option("--device", help="The processor or GPU.")
@click.option("--driver")
@click.option("--date", help="When it was measured.")
@click.option("--label", help="Names a repeat.")
@click.option("--credit", metavar="TEXT", help="Who measured it, and where it was published.")
@click.option("--workload", metavar="NAME", help="Default for a CSV: the file's name.")
@click.option("--unit", help="For a CSV whose headings have none.")
@click.option("--better", type=click.Choice(["lower", "higher"]))
@click.option("--value", metavar="COLUMN", multiple=True, help="A CSV's column of figures.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="A CSV's column to leave out.")
@click.option("--decimal", type=click.Choice(["point", "comma"]))
@options.study
def import_(folder: StudyFolder, /, files: Sequence[str], **flags: Any) -> None:
    """Add other tools' results, as historical and unverified rows.

    It reads the Phoronix Test Suite's XML, the JSON of Google Benchmark, nvbench, hyperfine and
    pytest-benchmark, criterion's folder, benchdnn logs and CSV. An empty folder becomes a study.
    """
    from provenbench.files.disk import write_whole
    from provenbench.files.layout import CONFIG, Results
    from provenbench.files.ownership import require_replaceable
    from provenbench.formats.reading import read_file
    from provenbench.records.store import Store
    from provenbench.report.text.terminal import printable
    from provenbench.study.config import Import
    from provenbench.sweep.outputs import update_outputs

    read = [read_file(Path(), Import.model_construct(file=f, **flags)) for f in files]
    if not folder.has_config:
        require_replaceable(folder.root / CONFIG)
        Results(folder.root / "results").require_outputs_replaceable(targets=[])
        write_whole(folder.root / CONFIG, "targets: {}\nworkloads: {}\n")
    study = folder.load()
    study.results.require_outputs_replaceable(study.config.targets)
    with study.results.locked():
        store = Store(study.results)
        new = {r.id: r for records, _ in read for r in records if not store.has(r)}
        try:
            store.add_new(list(new.values()))
        except OSError as error:
            raise Problem(f"results/records: {error.strerror}; nothing was imported") from None
        for file, (records, remarks) in zip(files, read, strict=True):
            failed = sum(record.status != "unverified" for record in records)
            added = sum(new.pop(record.id, None) is not None for record in records)
            counts = f"{len(records)} results, {failed} with no figure, {added} new"
            click.echo(f"{file}: {counts}", err=True)
            for remark in remarks:
                click.echo(printable(f"  {remark}"), err=True)
        update_outputs(study)
    click.echo("`provenbench results --all` and results/report.html show them.", err=True)
