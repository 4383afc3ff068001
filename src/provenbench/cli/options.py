"""Options that several commands share."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from provenbench.model.errors import Problem
from provenbench.study.received import UNCONFINED
from provenbench.study.request import Overrides, StudyFolder

F = TypeVar("F", bound=Callable[..., Any])

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
target = click.option("--target", "targets", metavar="T", multiple=True, help="Only this target.")
workload = click.option(
    "--workload", "workloads", metavar="W", multiple=True, help="Only this workload."
)
verbose = click.option("--verbose", "-v", is_flag=True, help="Show builds, routes and launches.")

save = click.option(
    "--save", metavar="DIR", type=FOLDER, help="Store the results, in a study that repeats this."
)


def _waive_confinement(_context: object, _option: object, is_given: bool) -> None:
    if is_given:
        os.environ[UNCONFINED] = "1"


unconfined = click.option(
    "--unconfined",
    is_flag=True,
    expose_value=False,
    callback=_waive_confinement,
    help="Run other people's code with all your files, variables and network.",
)


def _parse_threshold(_context: object, _option: object, text: str) -> float:
    text = text.strip()
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = -1
    if not 0 <= fraction < (100 if text.endswith("%") else 1):
        raise Problem(f"--threshold: `{text}` is neither a percentage (5%) nor a fraction (0.05)")
    return fraction


def check_seconds(_context: object, _option: object, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < 1e7:
        raise Problem(f"--seconds: {seconds:g} is not a time to measure for")
    return seconds


threshold = click.option(
    "--threshold",
    default="5%",
    show_default=True,
    callback=_parse_threshold,
    help="The smallest change that matters.",
)
seconds = click.option(
    "--seconds",
    type=float,
    metavar="S",
    callback=check_seconds,
    help="The longest that one comparison measures. "
    "Default: 60, or until each case has had the pairs that an alarm needs.",
)


def choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


def formats(*names: str) -> Callable[[F], F]:
    """Make a `--format` option whose default is the first name."""
    return click.option("--format", "form", type=choice(*names), default=names[0])


def study(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--configfile` and `--config`, and pass a `StudyFolder` first."""

    @click.option("--configfile", type=EXISTING_FILE, multiple=True, help="Use this config file.")
    @click.option("--config", metavar="KEY=VALUE", multiple=True, help="Change a config key.")
    @click.pass_obj
    @functools.wraps(command)
    def with_study(
        root: Path, /, configfile: Sequence[Path], config: Sequence[str], **rest: Any
    ) -> None:
        files = tuple(str(path.absolute()) for path in configfile)
        command(StudyFolder(root, Overrides(files, config)), **rest)

    return with_study
