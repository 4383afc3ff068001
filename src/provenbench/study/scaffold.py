"""Writes the Snakefile and profiles with which `snakemake` runs a study."""

import shutil
from pathlib import Path

from provenbench.files import shipped

PROFILE = "profiles/default/config.yaml"
_SNAKEFILE = """import provenbench

# Unlike `include:`, this keeps the included file's `rule all` as the default target.
workflow.include(provenbench.SNAKEFILE, overwrite_default_target=True)
"""


def write_scaffold(folder: Path) -> None:
    for profile in (PROFILE, "profiles/slurm/config.yaml"):
        (folder / profile).parent.mkdir(parents=True, exist_ok=True)
        if not (folder / profile).exists():
            shutil.copyfile(shipped.ROOT / profile, folder / profile)
    (folder / "Snakefile").write_text(_SNAKEFILE)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("/results/\n/.snakemake/\n")
