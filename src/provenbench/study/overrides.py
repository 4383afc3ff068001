"""What `--configfile` and `--config` say about a study's config."""

from collections.abc import Sequence
from dataclasses import dataclass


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
