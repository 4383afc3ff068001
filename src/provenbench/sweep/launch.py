"""Starts Snakemake for the `provenbench` command."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from provenbench.files import shipped
from provenbench.files.layout import CONFIG, require_room, require_writable
from provenbench.model.errors import MachineFault, Problem
from provenbench.study.folder import StudyFolder
from provenbench.study.request import VARIABLE, Request

if TYPE_CHECKING:
    from provenbench.study.loading import Study


def snakemake_call(
    root: Path, request: Request, cores: str = "all", more: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and environment of a sweep, to be started in `root`.

    A sweep takes the study's own Snakefile and profile, where it has them.
    """
    require_writable(root)
    require_room(root)
    snakefile, profile = shipped.SNAKEFILE, str(shipped.ROOT / "profiles/default")
    if not request.outputs_only:
        own = (name for name in ("Snakefile", "workflow/Snakefile") if (root / name).exists())
        snakefile = next(own, snakefile)
        name = "profiles/slurm" if _wants_cluster(root, request) else "profiles/default"
        profile = name if (root / name).is_dir() else str(shipped.ROOT / name)
    # -P keeps a study's own Python files from hiding Snakemake's modules.
    words = [sys.executable, "-P", "-m", "snakemake", "--snakefile", snakefile]
    words += ["--workflow-profile", profile, "--cores", cores, *more]
    return words, {**os.environ, VARIABLE: request.encoded()}


def update_outputs(study: "Study", *more: str) -> None:
    """Have Snakemake update the tables, figures, page and `more`. The caller holds the study."""
    request = Request(overrides=study.overrides, outputs_only=True)
    words, variables = snakemake_call(study.root, request, more=["all", *more])
    done = subprocess.run(words, env=variables, cwd=study.root, capture_output=True, text=True)
    if done.returncode:
        kind = Problem if done.returncode == Problem.exit_status else MachineFault
        raise kind(f"{done.stderr}The tables, figures and report could not be updated")


def _wants_cluster(root: Path, request: Request) -> bool:
    if not request.overrides and b"slurm" not in (root / CONFIG).read_bytes():
        return False  # loading the config would delay every sweep
    targets = StudyFolder(root, request.overrides).load().config.targets
    wanted = any(targets[name].slurm for name in request.targets or targets if name in targets)
    if wanted and not importlib.util.find_spec("snakemake_executor_plugin_slurm"):
        raise Problem("a target with `slurm` needs its plugin: pip install 'provenbench[slurm]'")
    return wanted
