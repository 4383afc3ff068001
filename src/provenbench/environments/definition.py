"""An environment's file: what is asked for."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from provenbench import shipped
from provenbench.errors import Problem, suggest
from provenbench.study.document import Document, OneOrMore, Section

HOST = "host"
BASE = "containers/base.yaml"
"""What every environment extends. A study from a bundle has its own, so its locks stay valid."""


class _File(Section):
    extends: str | None = None
    conda: OneOrMore[str] = Field(default_factory=list)
    pip: OneOrMore[str] = Field(default_factory=list)


@dataclass(frozen=True)
class Definition:
    name: str
    path: Path
    conda: list[str]
    """With those of the environments that it extends."""
    pip: list[str]
    parent: "Definition | None" = None

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    @property
    def depth(self) -> int:
        return 1 + self.parent.depth if self.parent else 0


def definition_files(study: Path) -> dict[str, Path]:
    """The study's own hide shipped ones of the same name."""
    return {
        path.stem: path
        for root in (shipped.ROOT, study)
        for path in sorted([*root.glob("envs/*.yml"), *root.glob("envs/*.yaml")])
    }


def find_definition(name: str, study: Path) -> Definition:
    """Raises LookupError with a message where there is no such environment."""
    files = definition_files(study)
    if name not in files:
        raise LookupError(f"no such environment `{name}`; {suggest(name, [*files, HOST])}")
    return _read(files[name], study, ())


def _read(path: Path, study: Path, within: tuple[Path, ...]) -> Definition:
    document = Document(f"{path.parent.name}/{path.name}")
    file = document.read(path, _File)
    for index, requirement in enumerate(file.pip):
        if not re.match(r"\w[^/@]*$", requirement):
            raise document.problem(("pip", index), "only packages by name can be pinned")
    for index, requirement in enumerate(file.conda):
        if "::" in requirement or "/" in requirement:
            raise document.problem(("conda", index), "packages come from conda-forge, by name")
    base = study / BASE if (study / BASE).exists() else shipped.ROOT / BASE
    if path == base:
        return Definition("base", path, file.conda, file.pip)

    parent_path = base
    if file.extends:
        # A study's `pocl-7` may extend the shipped one that it hides.
        files = definition_files(shipped.ROOT if file.extends == path.stem else study)
        if file.extends not in files:
            why = f"no such pinned environment `{file.extends}`; {suggest(file.extends, files)}"
            raise document.problem(["extends"], why)
        parent_path = files[file.extends]
    if parent_path in (*within, path):
        raise Problem(f"{document.name}: extends: `{file.extends}` leads back to this file")
    parent = _read(parent_path, study, (*within, path))
    conda, pip = _override(parent.conda, file.conda), _override(parent.pip, file.pip)
    return Definition(path.stem, path, conda, pip, parent)


def _override(inherited: list[str], own: list[str]) -> list[str]:
    by_name = {re.split(r"[^\w.-]", text)[0].lower(): text for text in [*inherited, *own]}
    return sorted(by_name.values())
