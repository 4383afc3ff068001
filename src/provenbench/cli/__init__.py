"""The `provenbench` command. Each subcommand imports what it needs, so `--help` is instant."""

import atexit
import gc
import logging
import sys
from pathlib import Path

import click

from provenbench import __version__
from provenbench.cli import (
    checking,
    comparing,
    explaining,
    judging,
    options,
    publishing,
    results,
    setting_up,
    sweeps,
    timing,
)
from provenbench.model.errors import MachineFault, Problem, fault_of


@click.group(
    commands=[
        *(setting_up.init, setting_up.lock, setting_up.fetch, setting_up.clean, setting_up.schema),
        *(setting_up.devices, timing.time, judging.judge, sweeps.run, sweeps.status, sweeps.tune),
        *(sweeps.blas, comparing.compare, comparing.bisect, explaining.explain, results.results),
        *(results.history, results.diagnose, results.report, results.exclude, results.import_),
        *(publishing.bundle, publishing.verify, publishing.reproduce, publishing.merge),
        checking.checkup,
    ],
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
