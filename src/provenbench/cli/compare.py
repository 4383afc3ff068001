import sys
from collections.abc import Sequence
from typing import Literal

import click

from provenbench.cli import options
from provenbench.model.errors import Problem
from provenbench.study.overrides import StudyFolder


@click.command()
@click.argument("a")
@click.argument("b")
@options.formats("table", "json", "markdown")
@options.target
@options.workload
@click.option("--check", is_flag=True, help="Exit 1 if B is worse, or a case cannot be judged.")
@click.option(
    "--strict", is_flag=True, help="As --check, and unless every case is `better` or `same`."
)
@click.option(
    "--threshold", default="5%", show_default=True, help="The smallest change that matters."
)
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
    b: str,
    form: str,
    targets: Sequence[str],
    workloads: Sequence[str],
    check: bool,
    strict: bool,
    threshold: str,
    same_work: bool,
    clock: Literal["wall", "device"],
) -> None:
    """Compare B with A.

    Each is TARGET, TARGET@DATE, TARGET@LABEL, AXIS=VALUE, a study folder or a bundle. After a
    folder or bundle, `:TARGET` picks one of its targets.
    """
    from provenbench.analysis.compare import comparison
    from provenbench.bundles.selections import find_selection
    from provenbench.report import comparisons, exports

    baseline, candidate = (
        find_selection(word, folder).within(list(targets), list(workloads)) for word in (a, b)
    )
    rows = comparison.compare(baseline, candidate, _share(threshold), same_work, clock)
    if form == "table":
        comparisons.print_comparison(rows, (a, b))
    elif form == "json":
        sys.stdout.write(exports.as_json([row.for_json() for row in rows]))
    else:
        sys.stdout.write(comparisons.comparison_markdown(rows, (a, b)))
    if (check or strict) and (found := comparison.objections(rows, strict=strict)):
        sys.exit(f"The check failed: {'; '.join(found)}")
    if check and (passed := comparison.objections(rows, strict=True)):
        click.echo(f"The check passed; `--strict` would fail on: {'; '.join(passed)}", err=True)


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share < (100 if text.endswith("%") else 1):
        raise Problem(f"--threshold: `{text}` is neither a percentage (5%) nor a fraction (0.05)")
    return share
