"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

target = click.option("--target", "targets", metavar="T", multiple=True, help="Only this target.")
workload = click.option(
    "--workload", "workloads", metavar="W", multiple=True, help="Only this workload."
)
verbose = click.option("--verbose", "-v", is_flag=True, help="Show builds, routes and launches.")


def formats(*names: str) -> Callable[[F], F]:
    """The first is the default."""
    choice = click.Choice(names, case_sensitive=False)
    return click.option("--format", "form", type=choice, default=names[0])
