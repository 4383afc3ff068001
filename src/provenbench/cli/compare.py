import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import click

from provenbench.cli import options
from provenbench.model.errors import Problem
from provenbench.study.overrides import StudyFolder
from provenbench.sweep.request import Request

if TYPE_CHECKING:
    from provenbench.analysis.compare.selections import Selection


@click.command()
@click.argument("a")
@click.argument("b", nargs=-1)
@options.formats("table", "json", "markdown")
@options.target
@options.workload
@click.option("--check", is_flag=True, help="Exit 1 if B is worse, or a case cannot be judged.")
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
    type=click.Choice(["wall", "device"], case_sensitive=False),
    default="wall",
    show_default=True,
    help="The time that decides.",
)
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
    seconds: float,
    same_work: bool,
    clock: Literal["wall", "device"],
) -> None:
    """Compare each B with A.

    Each is TARGET, TARGET@DATE, TARGET@LABEL, AXIS=VALUE, a study folder or a bundle. After a
    folder or bundle, `:TARGET` picks one of its targets. A lone AXIS stands for its values.

    With --measure, each is AXIS=VALUE or a target, and the value need not be in the config.
    """
    from provenbench.analysis.compare import comparison
    from provenbench.bundles.selections import find_selection
    from provenbench.deciding.sides import listed_sides
    from provenbench.report import comparisons, exports

    given = click.get_current_context().get_parameter_source("seconds")
    if given is click.core.ParameterSource.COMMANDLINE and not measure:
        raise Problem("--seconds goes with --measure")
    words = listed_sides([a, *b], folder)
    if measure:
        request = Request(targets=list(targets), workloads=list(workloads))
        baseline, *others = _measured(words, folder, request, seconds, threshold, clock)
    else:
        baseline, *others = (
            find_selection(word, folder).within(list(targets), list(workloads)) for word in words
        )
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
            comparisons.print_comparison(table, (words[0], name))
        elif form == "markdown":
            sys.stdout.write(comparisons.comparison_markdown(table, (words[0], name)))

    def objections(*, strict: bool) -> list[str]:
        return [why for table in tables for why in comparison.objections(table, strict=strict)]

    if (check or strict) and (found := objections(strict=strict)):
        sys.exit(f"The check failed: {'; '.join(found)}")
    if check and (passed := objections(strict=True)):
        click.echo(f"The check passed; `--strict` would fail on: {'; '.join(passed)}", err=True)


def _measured(
    words: Sequence[str],
    folder: StudyFolder,
    request: Request,
    seconds: float,
    threshold: float,
    clock: Literal["wall", "device"],
) -> list["Selection"]:
    from provenbench.analysis.compare.ratios import is_sure
    from provenbench.deciding.measuring import PairedRunner
    from provenbench.deciding.sides import sides_of

    sides = sides_of(words, folder, request)
    with sides[0].study.results.locked():
        runner = PairedRunner(seconds, threshold, clock)
        return runner.measure(sides, lambda found: is_sure(found, threshold))
