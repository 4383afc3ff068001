"""The study of a command that has no config file, which `--save` turns into a folder."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from provenbench.analysis.intervals import ClockName
from provenbench.files.disk import scratch_folder, write_whole
from provenbench.files.layout import CONFIG, Results, require_writable
from provenbench.files.ownership import require_replaceable
from provenbench.measure.draft import Draft
from provenbench.model.errors import Problem
from provenbench.provenance.credentials import scrubbed
from provenbench.records.record import Record
from provenbench.records.store import Store
from provenbench.study.loading import Study, load_study
from provenbench.study.request import Overrides, write_scaffold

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
    yield _writable(save)


def lasting_study(folder: Path) -> Path:
    """Give a study to add records to: the one in a folder, or a new one with no workloads."""
    root = _writable(folder)
    if os.path.lexists(root / CONFIG):
        load_study(root)
        return root
    require_replaceable(root / "Snakefile", remedy="Save to another folder")
    write_whole(root / CONFIG, "targets: {}\nworkloads: {}\n")
    write_scaffold(root)
    return root


def _writable(folder: Path) -> Path:
    """Create a folder, or raise Problem if a config or records could not be written in it."""
    root = folder.resolve()
    for path in (root / CONFIG, root / "profiles/default", Results(root / "results").records):
        require_replaceable(path.with_name(".new"), remedy="Save to another folder")
    root.mkdir(parents=True, exist_ok=True)
    require_writable(root)
    return root


def name_sides(cases: Sequence[Draft], names: Sequence[str], clock: ClockName | None) -> None:
    """Give cases their names and order in the command's table."""
    for position, (case, name) in enumerate(zip(cases, names, strict=True)):
        case.side = {"name": name, "position": position, "clock": clock}


def study_with(folder: Path, config: Config) -> Study:
    """Make the study that a folder would be with this config, as `--config` does."""
    sections = [f"{name}={_as_yaml(section)}" for name, section in config.items()]
    return load_study(folder, Overrides(values=sections, replace=True))


def save_study(study: Study, config: Config, records: Iterable[Record]) -> None:
    """Write a study's config and Snakefile, and store the records in the study."""
    write_whole(study.root / CONFIG, _as_yaml(config))
    write_scaffold(study.root)
    store(study.root, records)


def store(root: Path, records: Iterable[Record]) -> None:
    """Store records in a study, without the local paths and secrets that a reason may hold."""
    for record in records:
        texts = scrubbed({"reason": record.reason, "about": record.about}, {root: "{study}"}, {})
        Store(Results(root / "results")).add_measured(record.model_copy(update=texts))


def _as_yaml(values: Mapping[str, object]) -> str:
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)
