"""Where a study is, and what `--configfile` and `--config` say about its config."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from provenbench.files.layout import CONFIG

if TYPE_CHECKING:
    from provenbench.study.loading import Study


@dataclass(frozen=True)
class Overrides:
    """Config files and values that are laid over `config/config.yaml`, in order."""

    files: Sequence[str] = ()
    """Absolute paths."""
    values: Sequence[str] = ()
    """Each is `KEY=VALUE` as it was typed, with the value in YAML."""
    replace: bool = False
    """Whether to leave `config/config.yaml` out: Snakemake's `--replace-workflow-config`."""
    keys: Sequence[str] | None = None
    """The top-level keys to take, in a workflow that has other rules with keys of their own."""

    def __bool__(self) -> bool:
        return bool(self.files or self.values)


NO_OVERRIDES = Overrides()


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
