"""The `provenbench` command. Each subcommand imports what it needs, so `--help` is instant."""

import atexit
import gc
import importlib
import logging
import sys
from pathlib import Path

import click

from provenbench import __version__
from provenbench.cli import options
from provenbench.model.errors import MachineFault, Problem, fault_of

# Each is a module of this package, and a function of the same name in it.
_COMMANDS = (
    *("init", "lock", "clean", "schema", "devices"),
    *("time", "judge", "run", "status", "tune", "blas"),
    *("results", "history", "compare", "bisect", "diagnose", "report"),
    *("exclude", "import_", "bundle", "verify", "reproduce", "merge"),
)


@click.group(
    commands=[getattr(importlib.import_module(f"{__name__}.{name}"), name) for name in _COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="provenbench")
@click.option(
    "--study",
    "-C",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The study's folder. Default: the current one.",
)
@options.unconfined
@click.pass_context
def provenbench(context: click.Context, study: Path) -> None:
    """Benchmarks compute devices, checks every answer, and keeps the evidence."""
    context.obj = study


def main() -> None:
    """Run the command line, and turn a `Problem` into a message and an exit status."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    gc.set_threshold(1_000_000)  # collecting over many records would take longer than reading them
    atexit.register(gc.freeze)  # or the exit would collect over all that pandas has loaded
    logger = logging.getLogger("provenbench")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    try:
        provenbench(prog_name="provenbench")
    except Problem as problem:
        print(problem, file=sys.stderr)
        sys.exit(problem.exit_status)
    except OSError as error:
        print(fault_of(error), file=sys.stderr)
        sys.exit(MachineFault.exit_status)
