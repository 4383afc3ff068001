"""The commands that decide whether one side is better than another."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from provenbench.cli import options
from provenbench.files import ownership
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results, require_study
from provenbench.model.errors import Problem
from provenbench.study.request import Request, StudyFolder

if TYPE_CHECKING:
    from provenbench.analysis.compare.comparison import Comparison


@click.command()
@click.argument("a")
@click.argument("b", nargs=-1)
@options.formats("table", "json", "markdown")
@options.target
@options.workload
@click.option(
    "--check", is_flag=True, help="Exit 1 if B is worse, is estimated to be, or cannot be judged."
)
@click.option(
    "--strict", is_flag=True, help="As --check, and unless every case is `better` or `same`."
)
@options.threshold
@click.option("--measure", is_flag=True, help="Measure the sides now, in pairs, until it is sure.")
@options.seconds
@click.option(
    "--same-work", is_flag=True, help="Compare although commands, references or defaults differ."
)
@click.option(
    "--clock",
    type=options.choice("wall", "device"),
    default="wall",
    show_default=True,
    help="The time that decides.",
)
@click.option("--report", metavar="FILE.html", type=Path, help="Also write it as a web page.")
@options.study
def compare(
    folder: StudyFolder,
    a: str,
    b: Sequence[str],
    form: str,
    targets: Sequence[str],
    workloads: Sequence[str],
    check: bool,
    strict: bool,
    threshold: float,
    measure: bool,
    seconds: float | None,
    same_work: bool,
    clock: Literal["wall", "device"],
    report: Path | None,
) -> None:
    """Compare each B with A.

    Each is TARGET, TARGET@DATE, TARGET@LABEL, AXIS=VALUE, a study folder or a bundle. After a
    folder or bundle, `:TARGET` picks one of its targets. A lone AXIS stands for its values,
    and a lone target with a list of environments for its targets.

    With --measure, each is AXIS=VALUE or a target, and the value need not be in the config.
    """
    from provenbench.measure.sides import SideRunner, listed_sides, sides_of

    if seconds is not None and not measure:
        raise Problem("--seconds goes with --measure")
    if report:
        _require_writable(report)
    words = listed_sides([a, *b], folder)
    if measure:
        request = Request(targets=list(targets), workloads=list(workloads))
        sides = sides_of(words, folder, request)
        with sides[0].study.results.locked():
            baseline, *others = SideRunner(seconds, threshold, clock).measure(sides)
    else:
        from provenbench.bundles.lookup import find_selection

        kept = folder.with_stacks(targets), list(workloads)
        baseline, *others = (find_selection(word, folder).within(*kept) for word in words)
    from provenbench.analysis.compare import comparison
    from provenbench.report.text import comparisons, exports, pull_request

    tables = [
        comparison.compare(baseline, other, threshold, same_work, clock, len(others))
        for other in others
    ]
    rows = [row for table in tables for row in table]
    if form == "json":
        sys.stdout.write(exports.as_json([row.for_json() for row in rows]))
    for number, (table, name) in enumerate(zip(tables, words[1:], strict=True)):
        if number and form != "json":
            print()
        if form == "table":
            comparisons.print_comparison(table, (words[0], name), threshold)
        elif form == "markdown":
            room = pull_request.MOST_BYTES // len(tables)
            text = pull_request.comparison_markdown(table, (words[0], name), threshold, room)
            sys.stdout.write(text)

    if report:
        from provenbench.report.page.rendering import comparison_html

        page = ownership.signed(comparison_html(tables, words, threshold))
        _require_writable(report)  # a file may have been put there while the sides were measured
        write_whole(report, page)
        click.echo(f"Wrote {report}", err=True)
    if check or strict:
        _check(tables, strict=strict)


def _require_writable(path: Path) -> None:
    """Raise a Problem unless a page can be written there without replacing a file of the user's."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise Problem(f"--report {path}: a page's name must end in .html")
    ownership.require_replaceable(path, ownership.is_page, "Move it, or choose another --report")
    try:
        tempfile.TemporaryFile(dir=next(filter(Path.exists, path.parents))).close()
    except OSError as error:
        raise Problem(f"--report {path}: its folder takes no file ({error.strerror})") from None


def _check(tables: Sequence[Sequence["Comparison"]], *, strict: bool) -> None:
    """Exit with 1 if the check fails, and name the cases that fail it."""
    from provenbench.analysis.compare.comparison import objections
    from provenbench.report.text.comparisons import failing_cases

    def reasons(*, strict: bool) -> str:
        return "; ".join(why for table in tables for why in objections(table, strict=strict))

    if failed := reasons(strict=strict):
        cases = (line for table in tables for line in failing_cases(table, strict=strict))
        sys.exit("\n  ".join([f"The check failed: {failed}", *cases]))
    if doubts := reasons(strict=True):
        click.echo(f"The check passed; `--strict` would fail on: {doubts}", err=True)


@click.command()
@click.argument("axis")
@click.argument("good")
@click.argument("bad")
@options.workload
@options.target
@click.option("--case", metavar="C", help="Only this case, named without AXIS.")
@options.threshold
@options.seconds
@options.formats("table", "json")
@options.study
def bisect(
    folder: StudyFolder,
    axis: str,
    good: str,
    bad: str,
    workloads: Sequence[str],
    targets: Sequence[str],
    case: str | None,
    threshold: float,
    seconds: float | None,
    form: str,
) -> None:
    """Find the first commit after GOOD, up to BAD, that is slower or wrong.

    AXIS is the one that a build's `ref` names. Exit 1 if the search is inconclusive.
    """
    from provenbench.measure.bisect import Bisection, lines_of
    from provenbench.measure.sides import SideRunner
    from provenbench.report.text import exports, terminal

    if not folder.has_config:
        require_study(folder.root)
    request = Request(targets=list(targets), workloads=list(workloads))
    bisection = Bisection(folder, request, axis, case, threshold, SideRunner(seconds, threshold))
    with Results(folder.root / "results").locked():
        answer = bisection.run(good, bad)
    if form == "json":
        sys.stdout.write(exports.as_json(answer))
    else:
        print("\n".join(map(terminal.printable, lines_of(answer))))
    sys.exit(answer.status == "inconclusive")
