"""The study of a command that has no config file, which `--save` turns into a folder."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import yaml

from provenbench.files.disk import scratch_folder, write_whole
from provenbench.files.layout import CONFIG
from provenbench.model.errors import Problem
from provenbench.records.record import Record
from provenbench.records.store import Store
from provenbench.study.folder import write_scaffold
from provenbench.study.loading import Study, load_study
from provenbench.study.request import Overrides

Config = Mapping[str, Mapping[str, object]]
"""The sections of a config, as `config.yaml` would hold them."""


@contextlib.contextmanager
def study_folder(save: Path | None) -> Iterator[Path]:
    """Give the folder that `--save` names, which must hold no study yet, or a temporary folder."""
    if not save:
        with scratch_folder() as folder:
            yield folder
        return
    for taken in filter(os.path.lexists, (save / CONFIG, save / "Snakefile")):
        raise Problem(f"--save: {taken} exists already; nothing was run")
    save.mkdir(parents=True, exist_ok=True)
    yield save.resolve()


def study_with(folder: Path, config: Config) -> Study:
    """Make the study that a folder would be with this config, as `--config` does."""
    sections = [f"{name}={_as_yaml(section)}" for name, section in config.items()]
    return load_study(folder, Overrides(values=sections, replace=True))


def save_study(study: Study, config: Config, records: Iterable[Record]) -> None:
    """Write a study's config and Snakefile, and store the records in the study."""
    write_whole(study.root / CONFIG, _as_yaml(config))
    write_scaffold(study.root)
    for record in records:
        Store(study.results).add_measured(record)


def _as_yaml(values: Mapping[str, object]) -> str:
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)
