"""`time`, which times commands side by side and needs no study."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.model.errors import Problem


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
