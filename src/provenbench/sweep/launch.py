"""Starts Snakemake for the `provenbench` command."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from provenbench.files import shipped
from provenbench.files.layout import CONFIG, require_room, require_writable
from provenbench.files.programs import ending_with_this_process
from provenbench.model.errors import Problem
from provenbench.study.request import VARIABLE, Request, StudyFolder

# This is `python -m snakemake`, without the garbage collections that slow its imports.
_SNAKEMAKE = (
    "import gc, sys; gc.set_threshold(1_000_000); sys.argv[0] = 'snakemake'; "
    "import snakemake.__main__"
)


def snakemake_call(
    root: Path, request: Request, cores: str = "all", more: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and environment variables of a sweep, to be started in `root`.

    A sweep takes the study's Snakefile and profile where it has them, and else the shipped ones.
    """
    require_writable(root)
    require_room(root)
    in_study = (name for name in ("Snakefile", "workflow/Snakefile") if (root / name).exists())
    profile = "profiles/slurm" if _wants_cluster(root, request) else "profiles/default"
    if not (root / profile).is_dir():
        profile = str(shipped.ROOT / profile)
    # -P keeps a study's Python files from hiding Snakemake's modules.
    words = [sys.executable, "-P", "-c", _SNAKEMAKE]
    words += ["--snakefile", next(in_study, shipped.SNAKEFILE), "--workflow-profile", profile]
    return [*words, "--cores", cores, *more], {**os.environ, VARIABLE: request.encoded()}


def run_sweep(root: Path, request: Request, stdout: TextIO | None = None) -> int:
    """Run a sweep, and return its exit status. The sweep stops if this process is killed."""
    words, variables = snakemake_call(root, request)
    tie = ending_with_this_process()
    return subprocess.run(words, env=variables, cwd=root, stdout=stdout, preexec_fn=tie).returncode


def _wants_cluster(root: Path, request: Request) -> bool:
    if not request.overrides and b"slurm" not in (root / CONFIG).read_bytes():
        return False  # loading the config would delay every sweep
    targets = StudyFolder(root, request.overrides).load().config.targets
    wanted = any(targets[name].slurm for name in request.targets or targets if name in targets)
    if wanted and not importlib.util.find_spec("snakemake_executor_plugin_slurm"):
        raise Problem("a target with `slurm` needs its plugin: pip install 'provenbench[slurm]'")
    return wanted
