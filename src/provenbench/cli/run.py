"""`provenbench run`."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench.cli import options
from provenbench.files import shipped
from provenbench.files.layout import CONFIG, require_room, require_study
from provenbench.model.errors import Problem
from provenbench.study.overrides import Overrides
from provenbench.sweep.request import VARIABLE, Request


@click.command()
@options.target
@options.workload
@click.option("--force", is_flag=True, help="Measure again, even what is current.")
@click.option("--retry-failed", is_flag=True, help="Measure again only what failed.")
@options.verbose
@click.option("--label", metavar="L", help="Name this repeat. A new label measures again.")
@click.option("--cores", metavar="N", default="all", help="For builds. Timed jobs run alone.")
@click.argument("snakemake_args", nargs=-1, metavar="[-- SNAKEMAKE ARGS]")
@options.study
def run(
    root: Path, overrides: Overrides, /, cores: str, snakemake_args: Sequence[str], **asked: Any
) -> None:
    """Run the sweep, or part of it."""
    if cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise Problem(f"--cores: `{cores}` is neither a positive number nor `all`")
    require_study(root)
    os.chdir(root)
    os.execve(sys.executable, *snakemake_call(Path(), Request(**asked), cores, snakemake_args))


def snakemake_call(
    root: Path, request: Request, cores: str = "all", more: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """The words and variables of a sweep. A study's own Snakefile and profile come first."""
    require_room(root)
    own = [name for name in ("Snakefile", "workflow/Snakefile") if (root / name).exists()]
    profile = f"profiles/{'slurm' if _wants_cluster(root, request) else 'default'}"
    # -P keeps a study's own Python files from hiding Snakemake's modules.
    words = [sys.executable, "-P", "-m", "snakemake", "--snakefile", [*own, shipped.SNAKEFILE][0]]
    words += [
        "--workflow-profile",
        str(Path(profile) if (root / profile).is_dir() else shipped.ROOT / profile),
    ]
    return [*words, "--cores", cores, *more], {**os.environ, VARIABLE: request.encoded()}


def _wants_cluster(root: Path, request: Request) -> bool:
    if b"slurm" not in (root / CONFIG).read_bytes():  # loading the config would delay every sweep
        return False
    from provenbench.study.loading import load_study

    targets = load_study(root).config.targets
    wanted = any(targets[name].slurm for name in request.targets or targets if name in targets)
    if wanted and not importlib.util.find_spec("snakemake_executor_plugin_slurm"):
        raise Problem("a target with `slurm` needs its plugin: pip install 'provenbench[slurm]'")
    return wanted
