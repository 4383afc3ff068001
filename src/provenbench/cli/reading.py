"""Commands that read stored results. They never probe."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.model.errors import Problem, suggest


@click.command()
@click.option("--all", "everything", is_flag=True, help="Add every other stored record.")
@options.formats("table", "csv", "json", "markdown", "pts", "gbench")
@click.pass_obj
def results(root: Path, everything: bool, form: str) -> None:
    """Print or export the rows."""
    from provenbench.analysis.rows import study_rows
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    study = load_study(root)
    if form in ("pts", "gbench"):
        from provenbench.analysis.points import points_of
        from provenbench.records.evidence import evidence_of

        entries = evidence_of(study, everything=everything).entries
        points = points_of(entry for entry in entries if entry.evidence != "excluded")
        sys.stdout.write(getattr(formats, f"as_{form}")(points, study.title))
        return
    rows = study_rows(study, everything=everything)
    if form == "table":
        terminal.print_rows(rows, ids=everything)
    else:
        sys.stdout.write(getattr(exports, f"as_{form}")(rows))


@click.command()
@options.target
@options.formats("table", "json")
@click.pass_obj
def history(root: Path, targets: Sequence[str], form: str) -> None:
    """List each target's results by date, and what changed between them."""
    from provenbench.analysis.history import history_of
    from provenbench.analysis.sides import targets_in
    from provenbench.records.evidence import evidence_of
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    evidence = evidence_of(load_study(root))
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


@click.command()
@click.argument("a")
@click.argument("b")
@options.formats("table", "json", "markdown")
@options.target
@options.workload
@click.option("--check", is_flag=True, help="Exit 1 if B is worse, fails or lacks a case.")
@click.option("--strict", is_flag=True, help="As --check, and on `inconclusive` too.")
@click.option(
    "--threshold", default="5%", show_default=True, help="The smallest change that matters."
)
@click.option(
    "--same-work", is_flag=True, help="Compare although the commands or references differ."
)
@click.pass_obj
def compare(
    root: Path,
    a: str,
    b: str,
    form: str,
    targets: Sequence[str],
    workloads: Sequence[str],
    check: bool,
    strict: bool,
    threshold: str,
    same_work: bool,
) -> None:
    """Compare B with A.

    Each is TARGET, TARGET@DATE, TARGET@LABEL, AXIS=VALUE, a study folder or a bundle. After a
    folder or bundle, `:TARGET` picks one of its targets.
    """
    from provenbench.analysis import comparison
    from provenbench.bundles.elsewhere import find_side
    from provenbench.report import comparisons, exports

    sides = [find_side(word, root).within(list(targets), list(workloads)) for word in (a, b)]
    rows = comparison.compare(sides[0], sides[1], _share(threshold), same_work)
    if form == "table":
        comparisons.print_comparison(rows, (a, b))
    elif form == "json":
        sys.stdout.write(exports.as_json(rows))
    else:
        sys.stdout.write(comparisons.comparison_markdown(rows, (a, b)))
    if (check or strict) and (found := comparison.objections(rows, strict=strict)):
        sys.exit(f"The check failed: {'; '.join(found)}")


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share < (100 if text.endswith("%") else 1):
        raise Problem(f"--threshold: `{text}` is neither a percentage (5%) nor a fraction (0.05)")
    return share


@click.command()
@options.formats("table", "json")
@click.pass_obj
def diagnose(root: Path, form: str) -> None:
    """Question the stored results: plateaus, inversions, outliers, noise and more."""
    from provenbench.analysis.diagnoses import findings_of
    from provenbench.records.evidence import evidence_of
    from provenbench.report import exports, terminal
    from provenbench.study.loading import load_study

    findings = [finding.as_row() for finding in findings_of(evidence_of(load_study(root)))]
    if form == "json":
        sys.stdout.write(exports.as_json(findings))
        return
    for finding in findings:
        mark = f" ({finding['evidence']})" * (finding["evidence"] != "current")
        click.echo(terminal.printable(f"{finding['kind']}{mark}: {finding['sentence']}"))
        click.echo(terminal.printable(f"  Next: {finding['next_experiment']}") + "\n")
    if not findings:
        click.echo("No findings.")


@click.command()
@click.pass_obj
def report(root: Path) -> None:
    """Write the report as HTML and Markdown, and its figures as a PDF."""
    from provenbench.files.disk import write_whole
    from provenbench.report import figures, outputs
    from provenbench.report.contents import contents_of
    from provenbench.report.page.rendering import as_markdown
    from provenbench.study.loading import load_study

    study = load_study(root)
    path = study.results.report
    with study.results.locked():
        outputs.write_all(study)
        contents = contents_of(study)
        write_whole(path.with_suffix(".md"), as_markdown(contents))
        figures.write_pdf(contents.charts, contents.title, path.with_suffix(".pdf"))
    click.echo("Wrote results/report.html, results/report.md and results/report.pdf", err=True)


COMMANDS = [results, history, compare, diagnose, report]
