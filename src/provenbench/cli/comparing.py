"""The commands that decide whether one side is better than another."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from provenbench.cli import options
from provenbench.cli.explaining import explain_command
from provenbench.cli.outputs import PAGE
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
    PAGE.require_writable(report)
    if len(words := listed_sides([a, *b], folder)) < 2:
        raise Problem("name two sides, or an axis or target that has several values in the config")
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

        PAGE.write(report, comparison_html(tables, words, threshold))
    if check or strict:
        _check(tables, folder, strict=strict)


def _check(tables: Sequence[Sequence["Comparison"]], folder: StudyFolder, *, strict: bool) -> None:
    """Exit with 1 if the check fails, and name the cases that fail it."""
    from provenbench.analysis.compare.comparison import objections
    from provenbench.report.text.comparisons import failing_cases

    def reasons(*, strict: bool) -> str:
        return "; ".join(why for table in tables for why in objections(table, strict=strict))

    if failed := reasons(strict=strict):
        cases = (line for table in tables for line in failing_cases(table, strict=strict))
        lines = "\n  ".join([f"The check failed: {failed}", *cases])
        sys.exit("\n".join([lines, *_how_to_explain(tables, folder)]))
    if doubts := reasons(strict=True):
        click.echo(f"The check passed; `--strict` would fail on: {doubts}", err=True)


def _how_to_explain(tables: Sequence[Sequence["Comparison"]], folder: StudyFolder) -> list[str]:
    """Give the command that explains the case which slowed most, if this study can run that."""
    from provenbench.report.text.terminal import printable

    slower = [i for table in tables for i in table if i.outcome.verdict == "worse" or i.suspected]
    if not (slower and folder.has_config):
        return []
    worst = max(slower, key=lambda item: abs(math.log(item.outcome.ratio or math.inf)))
    study, row = folder.load(), (worst.b or worst.either).row
    if row.workload not in study.workloads or row.target not in study.config.targets:
        return []
    # A date, a label or a bundle stands for stored results, which cannot be run again.
    axis = worst.names[1].partition("=")[0]
    is_axis = axis in row.axes and worst.names[0].startswith(f"{axis}=")
    sides = [name for name in worst.names if is_axis or name in study.config.targets]
    sides = sides if worst.names[1] in sides else [row.target]
    target = row.target if is_axis and len(study.config.targets) > 1 else None
    command = explain_command(folder, sides, row.workload, worst.case, target)
    return [printable(f"To see why: {command}")]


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
    if answer.status == "found" and answer.kind == "slower":
        sides = [f"{axis}={commit}" for commit in bisection.last_pair]
        place = str(answer.workload), answer.case or "", answer.target
        answer.explain = explain_command(folder, sides, *place)
    if form == "json":
        sys.stdout.write(exports.as_json(answer))
    else:
        print("\n".join(map(terminal.printable, lines_of(answer))))
    sys.exit(answer.status == "inconclusive")
