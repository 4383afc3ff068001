import sys
from collections.abc import Sequence

import click

from provenbench.cli import options
from provenbench.files.layout import Results, require_study
from provenbench.study.request import Request, StudyFolder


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
