import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench.cli import options
from provenbench.files.layout import require_study
from provenbench.model.errors import Problem
from provenbench.study.request import Request, StudyFolder
from provenbench.sweep.launch import snakemake_call


@click.command()
@options.target
@options.workload
@click.option("--force", is_flag=True, help="Measure again, even what is current.")
@click.option("--retry-failed", is_flag=True, help="Measure again only what failed.")
@options.verbose
@options.unconfined
@click.option("--label", metavar="L", help="Name this repeat. A new label measures again.")
@click.option("--cores", metavar="N", default="all", help="For builds. Timed jobs run alone.")
@click.argument("snakemake_args", nargs=-1, metavar="[-- SNAKEMAKE ARGS]")
@options.study
def run(folder: StudyFolder, /, cores: str, snakemake_args: Sequence[str], **asked: Any) -> None:
    """Run the sweep, or part of it."""
    if cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise Problem(f"--cores: `{cores}` is neither a positive number nor `all`")
    if not folder.overrides:
        require_study(folder.root)
    os.chdir(folder.root)
    request = Request(overrides=folder.overrides, **asked)
    os.execve(sys.executable, *snakemake_call(Path(), request, cores, snakemake_args))
