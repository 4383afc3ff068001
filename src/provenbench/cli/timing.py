"""The commands that time things side by side, and need no study."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click

from provenbench.cli import options
from provenbench.cli.explaining import print_explanations
from provenbench.cli.options import choice
from provenbench.model.errors import Problem
from provenbench.model.judging import BASELINES, COMPILED, DTYPES, PRECISIONS, REFERENCE
from provenbench.study.received import is_waived

_NOT_REACHED = re.compile("FileNotFoundError|PermissionError|ModuleNotFoundError|No such file")
_CONFINED = (
    "The code runs confined, so it cannot see files that exist but that it was not given. "
    "Give it a file or folder with `--read PATH`."
)


@click.command()
@click.argument("commands", metavar="COMMAND...", nargs=-1, required=True)
@click.option("--check-stdout", metavar="REGEX", help="What each run must print.")
@click.option("--same-output", is_flag=True, help="Each must print what the first prints.")
@click.option("--any-output", is_flag=True, help="Give a verdict although the outputs differ.")
@click.option(
    "--servers", is_flag=True, help="What a command leaves running is a server, and is not timed."
)
@click.option("--prepare", metavar="CMD", help="Run this before each run, outside the clock.")
@click.option("--runs", type=click.IntRange(1, 1000), help="For each. Default: until sure.")
@click.option("--timeout", type=click.FloatRange(0, 1e7, min_open=True), default=300, metavar="S")
@options.save
@options.formats("table", "json")
@click.pass_obj
def time(
    folder: Path,
    /,
    commands: Sequence[str],
    check_stdout: str | None,
    same_output: bool,
    any_output: bool,
    servers: bool,
    prepare: str | None,
    runs: int | None,
    timeout: float,
    save: Path | None,
    form: str,
) -> None:
    """Time commands side by side in this folder, and check every run.

    Quote each command as one argument. No shell runs it. With no check, rows are `unverified`,
    and commands whose outputs differ get times but no verdict.
    """
    from provenbench.measure.ad_hoc import study_folder
    from provenbench.measure.targets import Targets
    from provenbench.measure.time_commands import Commands, user_locale
    from provenbench.study.commands import matches_any_output

    os.chdir(folder)
    try:
        if check_stdout is not None and matches_any_output(check_stdout):
            raise Problem(f"--check-stdout: `{check_stdout}` matches any output")
    except re.error as error:
        raise Problem(f"--check-stdout: not a regular expression: {error}") from None
    if same_output and len(commands) < 2:
        raise Problem("--same-output needs a second command to compare with the first")
    if same_output and any_output:
        raise Problem("--same-output and --any-output contradict each other; give one of them")
    first_step = None if prepare is None else _words(prepare)
    words, locale = list(map(_words, commands)), user_locale()
    asked = Commands(
        commands, words, first_step, check_stdout, runs, timeout, locale, servers, any_output
    )
    with study_folder(save) as study:
        targets = Targets()
        if same_output and not (asked := asked.with_first_output(study, targets)).stdout_sha256:
            click.echo("--same-output checks nothing: no first command printed anything.", err=True)
        records = asked.measure(study, targets, save=bool(save))

    from provenbench.analysis.compare.side_by_side import SideBySide
    from provenbench.report.text import exports, timings

    compared = SideBySide(records)
    if form == "json":
        rows = [row | {"locale": locale} for row in timings.as_dicts(compared)]
        sys.stdout.write(exports.as_json(rows))
    else:
        display = timings.display_of(compared)
        settings = " ".join(f"{name}={value}" for name, value in locale.items())
        display.remarks.insert(1, f"Locale: {settings}")
        print(display.text())
    if save:
        click.echo(f"Wrote {save}; `provenbench run` there repeats this.", err=True)
    sys.exit(compared.passed != compared.sides)


def _words(line: str) -> list[str]:
    from provenbench.study.commands import words_of
    from provenbench.study.shell_syntax import not_a_program, operator_in, unexpanded_in

    try:
        line.encode()
        words = words_of(line)
    except ValueError as error:
        raise Problem(f"{line!r} cannot be split into words: {str(error).lower()}") from None
    if not words:
        raise Problem("a command is empty")
    if found := operator_in(line):
        raise Problem(f"no shell runs `{line}`, so `{found}` would be plain text; use `sh -c '…'`")
    if why := not_a_program(words[0]) or unexpanded_in(line):
        raise Problem(f"no shell runs `{line}`, so {why}")
    return words


@click.command()
@click.argument("problem", type=click.Path(path_type=Path))
@click.argument("candidates", metavar="CANDIDATE...", nargs=-1)
@click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Replace a constant.")
@click.option("--device", type=choice("cpu", "gpu"), help="Default: the GPU, if there is one.")
@click.option("--precision", type=choice(*PRECISIONS), help="Allow this one's error.")
@click.option("--dtype", type=choice(*DTYPES), help="Cast the inputs and weights to this.")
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
@options.formats("table", "json")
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
    """Check and time candidates for a problem in KernelBench's form.

    PROBLEM has `Model`, `get_inputs` and `get_init_inputs`; a CANDIDATE has `ModelNew`. For a
    folder of problems, a candidate is a folder whose files are named like them.
    """
    from provenbench.analysis.compare.side_by_side import SideBySide, scores_among
    from provenbench.measure.ad_hoc import study_folder
    from provenbench.measure.judge import Judging
    from provenbench.report.text import exports, terminal, timings
    from provenbench.study.problems import Problems, candidate_for

    os.chdir(folder)
    if not seconds + timeout > 0:
        raise Problem("--seconds and --timeout take a number")
    given = list(dict.fromkeys([REFERENCE, *candidates, *([COMPILED] if compiled else [])]))
    named, constants = dict(zip(_names(given), given, strict=True)), {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise Problem(f"--set: `{setting}` is not NAME=VALUE")
        constants[name.strip()] = value
    try:  # the study would find the same faults, but would name them by their keys in its config
        problems = Problems.at(problem)
        problems.check(constants)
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
    )

    ratios, rows, every = [], list[dict[str, object]](), []
    with study_folder(save) as study:
        for judged in asked.measure(study, save=bool(save)):
            every.append(judged)
            name, records, _ = judged
            compared = SideBySide(records)
            ratios.append(compared.to_baselines)
            rows += [row | {"problem": name} for row in timings.as_dicts(compared)]
            table = timings.display_of(compared).text()
            if problems.is_folder:
                click.echo(f"{terminal.printable(name)}\n{table}\n", err=form == "json")
            elif explain or form != "json":
                click.echo(table + "\n" * explain, err=form == "json")
    found = []
    if explain:
        found = print_explanations((e for each in every for e in asked.explanations(each)), form)
    elif form == "json":
        sys.stdout.write(exports.as_json(rows))
    if problems.is_folder:
        for score in scores_among(dict.fromkeys(named, len(ratios)), ratios):
            click.echo(terminal.printable(score.sentence), err=form == "json")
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
