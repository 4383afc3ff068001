"""`explain`, and the words with which other commands point to it."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provenbench.cli import options
from provenbench.cli.outputs import PAGE, TRACE
from provenbench.model.profile import ProfilerName
from provenbench.study.request import Request, StudyFolder

if TYPE_CHECKING:
    from provenbench.analysis.profiles.explanation import Explanation


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@options.target
@options.workload
@click.option("--case", metavar="C", help="Only this case, named without the sides' axis.")
@options.formats("table", "json")
@click.option("--report", metavar="FILE.html", type=Path, help="Also write it as a web page.")
@click.option("--trace", metavar="FILE.json", type=Path, help="Also for speedscope or Perfetto.")
@click.option(
    "--seconds",
    type=float,
    metavar="S",
    callback=options.check_seconds,
    help="How long to profile each case. Default: 11, or less among many cases.",
)
@click.option(
    "--profiler",
    type=options.choice("perf", "callgrind", "py-spy", "cupti"),
    help="Default: the one that suits each case.",
)
@options.study
def explain(
    folder: StudyFolder,
    a: str,
    b: str | None,
    targets: Sequence[str],
    workloads: Sequence[str],
    case: str | None,
    form: str,
    report: Path | None,
    trace: Path | None,
    seconds: float | None,
    profiler: ProfilerName | None,
) -> None:
    """Say which function or kernel makes B differ from A.

    Each is AXIS=VALUE or a target, and is profiled now. With A alone, say where its time goes.
    Exit 1 if a case fails its check, or could not be profiled.
    """
    from provenbench.measure.explain.sides import explanations, sides_to_explain
    from provenbench.measure.sides import listed_sides

    PAGE.require_writable(report)
    TRACE.require_writable(trace)
    words = listed_sides([a] if b is None else [a, b], folder)
    request = Request(targets=list(targets), workloads=list(workloads))
    sides = sides_to_explain(words, folder, request, case)
    with sides[0].study.results.locked():
        found = print_explanations(explanations(sides, folder.load(), seconds, profiler), form)
    if report:
        from provenbench.report.page.explanation_page import explanation_html

        PAGE.write(report, explanation_html(found, words))
    if trace:
        from provenbench.report.text.profile_exports import as_trace

        TRACE.write(trace, as_trace(found))
    has_failed = any(side.record.status != "skipped" for case in found for side in case.failed)
    sys.exit(has_failed or not any(case.rounds for case in found))


def print_explanations(explanations: Iterable["Explanation"], form: str) -> list["Explanation"]:
    """Print each case as it is done. With JSON, the answers go to standard error."""
    from provenbench.report.text import explanations as words
    from provenbench.report.text import exports, profile_exports, terminal

    found: list[Explanation] = []
    for case in explanations:
        if form == "json":
            click.echo(
                terminal.printable(f"{words.title_of(case)}: {words.answer(case)}"), err=True
            )
        else:
            print("\n" * bool(found) + words.display_of(case).text(), flush=True)
        found.append(case)
    if form == "json":
        sys.stdout.write(exports.as_json(profile_exports.as_dicts(found)))
    return found


def explain_command(
    folder: StudyFolder, sides: Sequence[str], workload: str, case: str, target: str | None
) -> str:
    """Return the command line that explains one case of this study."""
    words = ["provenbench", *(["-C", str(folder.root)] if folder.root != Path() else [])]
    words += ["explain", *sides, "--workload", workload, *(["--case", case] if case else [])]
    words += ["--target", target] if target else []
    words += [word for file in folder.overrides.files for word in ("--configfile", file)]
    words += [word for value in folder.overrides.values for word in ("--config", value)]
    return shlex.join(words)
