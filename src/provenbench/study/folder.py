"""A study's folder: the location that a command was given, and the files that Snakemake needs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from provenbench.files import shipped
from provenbench.files.disk import write_whole
from provenbench.files.layout import CONFIG
from provenbench.study.request import NO_OVERRIDES, Overrides

if TYPE_CHECKING:
    from provenbench.study.loading import Study


PROFILE = "profiles/default/config.yaml"
_SNAKEFILE = """import provenbench

# Unlike `include:`, this keeps the included file's `rule all` as the default target.
workflow.include(provenbench.SNAKEFILE, overwrite_default_target=True)
"""


@dataclass(frozen=True)
class StudyFolder:
    """The study that a command was pointed at, before its config is read."""

    root: Path
    overrides: Overrides = NO_OVERRIDES

    @property
    def has_config(self) -> bool:
        return bool(self.overrides) or (self.root / CONFIG).exists()

    def load(self) -> "Study":
        from provenbench.study.loading import load_study  # pydantic would slow `--help`

        return load_study(self.root, self.overrides)


def write_scaffold(folder: Path) -> None:
    """Write the Snakefile, the profiles and `.gitignore`, keeping any that already exist."""
    profiles = (PROFILE, "profiles/slurm/config.yaml")
    texts = {name: (shipped.ROOT / name).read_text("utf-8") for name in profiles}
    texts |= {"Snakefile": _SNAKEFILE, ".gitignore": "/results/\n/.snakemake/\n"}
    for name, text in texts.items():
        if not os.path.lexists(folder / name):
            write_whole(folder / name, text)
