"""Writes the Snakefile and profiles with which `snakemake` runs a study."""

import os
from pathlib import Path

from provenbench.files import shipped
from provenbench.files.disk import write_whole

PROFILE = "profiles/default/config.yaml"
_SNAKEFILE = """import provenbench

# Unlike `include:`, this keeps the included file's `rule all` as the default target.
workflow.include(provenbench.SNAKEFILE, overwrite_default_target=True)
"""


def write_scaffold(folder: Path) -> None:
    """Write those of the files that the folder does not have."""
    profiles = (PROFILE, "profiles/slurm/config.yaml")
    texts = {name: (shipped.ROOT / name).read_text("utf-8") for name in profiles}
    texts |= {"Snakefile": _SNAKEFILE, ".gitignore": "/results/\n/.snakemake/\n"}
    for name, text in texts.items():
        if not os.path.lexists(folder / name):
            write_whole(folder / name, text)
