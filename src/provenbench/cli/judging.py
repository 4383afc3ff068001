"""`judge`, which checks and times other people's kernels."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import click

from provenbench.cli import options
from provenbench.cli.explaining import print_explanations
from provenbench.cli.options import choice
from provenbench.model.axes import PASS_AXIS
from provenbench.model.errors import Problem
from provenbench.model.judging import BASELINES, COMPILED, DTYPES, REFERENCE
from provenbench.model.precisions import PRECISIONS
from provenbench.study.received import is_waived

_STDIN = "-"
_NOT_REACHED = re.compile("FileNotFoundError|PermissionError|ModuleNotFoundError|No such file")
_CONFINED = (
    "The code runs confined, so it cannot see files that exist but that it was not given. "
    "Give it a file or folder with `--read PATH`."
)


@click.command()
@click.argument("problem", type=click.Path(path_type=Path))
@click.argument("candidates", metavar="CANDIDATE...", nargs=-1)
@click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Replace a constant.")
@click.option("--device", type=choice("cpu", "gpu"), help="Default: the GPU, if there is one.")
@click.option("--precision", type=choice(*PRECISIONS), help="Allow this one's error.")
@click.option("--dtype", type=choice(*DTYPES), help="Cast the inputs and weights to this.")
@click.option("--backward", is_flag=True, help="Also check and time the backward pass.")
@click.option("--compiled", is_flag=True, help="Compare with torch.compile too.")
@click.option("--own-inputs", is_flag=True, help="Try no other signs and scales.")
@click.option("--environment", default="host", metavar="NAME", help="Such as pytorch-cpu.")
@click.option("--clock", type=choice("wall", "device"), help="Default: the device's.")
@click.option(
    "--seconds", type=click.FloatRange(0, 86_400), default=0.3, metavar="S", help="To sample each."
)
@click.option("--processes", type=click.IntRange(1, 1000), metavar="N", help="For each candidate.")
@click.option("--timeout", type=click.FloatRange(0, 1e6, min_open=True), default=300, metavar="S")
@click.option(
    "--read",
    "readable",
    type=options.EXISTING_PATH,
    multiple=True,
    help="Let the code read this file or folder too.",
)
@click.option("--explain", is_flag=True, help="Then profile each candidate and the reference.")
@options.save
@options.unconfined
@options.formats("table", "json", "jsonl")
@click.pass_obj
def judge(
    folder: Path,
    /,
    problem: Path,
    candidates: Sequence[str],
    settings: Sequence[str],
    device: Literal["cpu", "gpu"] | None,
    precision: str | None,
    dtype: str | None,
    backward: bool,
    compiled: bool,
    own_inputs: bool,
    environment: str,
    clock: Literal["wall", "device"] | None,
    seconds: float,
    processes: int | None,
    timeout: float,
    readable: Sequence[Path],
    explain: bool,
    save: Path | None,
    form: str,
) -> None:
    """Check and time candidates for a problem of KernelBench, SOL-ExecBench or FlashInfer-Bench.

    PROBLEM is a Python file with `Model`, and a CANDIDATE one with `ModelNew`. For a folder of such
    problems, a candidate is a folder whose files are named like them. Or PROBLEM is a folder with
    definition.json and workload.jsonl, and a CANDIDATE is a solution's JSON file.

    A CANDIDATE of `-` reads more candidates' paths from standard input, one on each line.
    `--format jsonl` prints a row as soon as each is judged.
    """
    from provenbench.analysis.compare.side_by_side import SideBySide
    from provenbench.measure.ad_hoc import study_folder
    from provenbench.measure.judge import Judging
    from provenbench.report.text import exports, terminal
    from provenbench.report.text.verdicts import Verdicts
    from provenbench.study.problems import Problems, candidate_for

    os.chdir(folder)
    if not seconds + timeout > 0:
        raise Problem("--seconds and --timeout take a number")
    reads_stdin = _STDIN in candidates
    if explain and (reads_stdin or form == "jsonl"):
        raise Problem(
            "--explain needs all its candidates at the start, and the format `table` or `json`"
        )
    listed = (candidate for candidate in candidates if candidate != _STDIN)
    given = list(dict.fromkeys([REFERENCE, *listed, *([COMPILED] if compiled else [])]))
    named, constants = dict(zip(_names(given), given, strict=True)), {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise Problem(f"--set: `{setting}` is not NAME=VALUE")
        constants[name.strip()] = value
    try:  # the study would find the same faults, but would name them by their keys in its config
        problems = Problems.at(problem)
        problems.check(constants)
        problems.task(problems.names[0], constants, {"dtype": dtype, PASS_AXIS: backward})
        for candidate in given:
            candidate_for(problem.stem, candidate, Path())
    except ValueError as error:
        raise Problem(str(error)) from None
    axes = {"precision": precision, "dtype": dtype, "varies_inputs": own_inputs and "false"}
    asked = Judging(
        problem=problem,
        candidates=named,
        settings=constants,
        axes={axis: str(value) for axis, value in axes.items() if value},
        environment=environment,
        device=device,
        clock=clock,
        seconds=seconds,
        timeout_s=timeout,
        processes=processes,
        readable=readable,
        backward=backward,
        one_by_one=form == "jsonl",
    )

    files = dict(named)
    verdicts, every = Verdicts(problems, files), []

    def show(rows: list[dict[str, object]], text: str | None) -> None:
        if form == "jsonl":
            print("".join(map(exports.as_json_line, rows)), end="", flush=True)
        elif text and (form == "table" or explain or problems.is_folder):
            click.echo(
                text + "\n" * (explain or problems.is_folder or reads_stdin), err=form == "json"
            )

    def arrivals() -> Iterator[tuple[str, str]]:
        for path in filter(None, (line.strip() for line in sys.stdin)):
            name = _names([path])[0]
            files[name] = path
            try:
                if path in BASELINES:
                    raise ValueError(f"`{path}` is a baseline; name it on the command line")
                candidate_for(problem.stem, path, Path())
            except (ValueError, OSError) as error:
                show(*verdicts.add_missing(name, str(error)))
            else:
                yield name, path

    with study_folder(save) as study:
        for judged in asked.measure(study, arrivals() if reads_stdin else (), save=bool(save)):
            every += [judged] if explain else []
            show(*verdicts.add(judged.problem, judged.task, SideBySide(judged.records)))
    rows, found = verdicts.rows, []
    if explain:
        found = print_explanations((e for each in every for e in asked.explanations(each)), form)
    elif form == "json":
        sys.stdout.write(exports.as_json(rows))
    for sentence in verdicts.scores():
        click.echo(terminal.printable(sentence), err=form != "table")
    if save:
        click.echo(f"Wrote {save}; `provenbench run` there repeats this.", err=True)
    if not is_waived() and any(_NOT_REACHED.search(str(row["reason"])) for row in rows):
        click.echo(_CONFINED, err=True)
    decisive = (row for row in rows if row["name"] != COMPILED or COMPILED in candidates)
    sys.exit(any(row["status"] != "ok" for row in decisive) or any(case.failed for case in found))


def _names(candidates: Sequence[str]) -> list[str]:
    """Name each candidate by its file's stem, or by its path where another has that stem too."""
    stems = [Path(os.path.normpath(Path.cwd() / candidate)).stem for candidate in candidates]
    return [
        candidate if stem in BASELINES or stems.count(stem) > 1 else stem
        for candidate, stem in zip(candidates, stems, strict=True)
    ]
