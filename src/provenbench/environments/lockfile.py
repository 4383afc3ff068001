"""An environment's lock: exact package builds and their hashes, without download addresses."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from provenbench.environments.definition import (
    FOLDERS,
    HOST,
    Definition,
    find_definition,
    relative_name,
)
from provenbench.files.digests import digest, files_under, path_digest
from provenbench.files.versioned import Stored, parse
from provenbench.model.errors import Problem
from provenbench.study.loading import Study

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Word = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]


class CondaPackage(Stored):
    name: Word
    version: Word
    build: Word
    subdir: Word
    archive: Literal["conda", "tar.bz2"]
    sha256: Sha256

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}.{self.archive}"


class PipPackage(Stored):
    name: Word
    version: Word
    sha256: Sha256


class DebianPackage(Stored):
    name: Word
    version: Annotated[str, Field(pattern=r"^[\w.+:~-]+$")]
    source: Word
    """The source package, under whose name Debian's archive keeps it."""
    architecture: Word
    sha256: Sha256

    @property
    def file_name(self) -> str:
        return f"{self.name}_{self.version.split(':', 1)[-1]}_{self.architecture}.deb"


class Packages(Stored):
    """All that a lock pins for one platform."""

    conda: list[CondaPackage]
    pip: list[PipPackage]
    debian: list[DebianPackage] = Field(default_factory=list)
    image: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None
    """The digest of the user's own image."""

    @property
    def python(self) -> str:
        """Python's version, such as `3.12`."""
        version = next(package.version for package in self.conda if package.name == "python")
        return ".".join(version.split(".")[:2])


class Lock(Stored):
    format: Literal[1, 2] = 2
    """2 if it has Debian's packages or an image, which a reader of format 1 would overlook."""
    requested: dict[str, list[str]]
    """The environment's own requirements when it was locked, with those that it inherits."""
    platforms: dict[str, Packages]


@dataclass(frozen=True)
class Pinned:
    """A locked environment, for this machine's kind of processor."""

    definition: Definition
    packages: Packages

    @property
    def name(self) -> str:
        return self.definition.name

    @functools.cached_property
    def digest(self) -> str:
        variables = {"env": self.definition.env} if self.definition.env else {}
        return digest(self.packages.model_dump(exclude_defaults=True) | variables)

    def part_digest(self, *parts: str) -> str:
        """Digest some kinds of package, so that environments with the same ones share a folder."""
        return digest(self.packages.model_dump(include=set(parts)))[:16]

    @property
    def has_system(self) -> bool:
        return bool(self.packages.debian or self.packages.image)


def subdir() -> str:
    return f"linux-{os.uname().machine.removeprefix('x86_')}"


def requested(definition: Definition) -> dict[str, list[str]]:
    asked = {"conda": definition.conda, "pip": definition.pip}
    if definition.debian:
        asked |= {"debian": definition.debian, "release": [definition.release]}
    if definition.image:
        asked["image"] = [definition.image]
    if definition.dockerfile:
        files = context_files(definition.dockerfile)
        context = digest({name: path_digest(path) for name, path in files.items()})
        asked["dockerfile"] = [definition.dockerfile.name, context]
    return asked


def context_files(dockerfile: Path) -> dict[str, Path]:
    """List a Dockerfile's context, except the environments' files that may lie beside it."""
    folder = dockerfile.parent
    patterns = ("*.lock", "*.yaml", "*.yml") if folder.name in FOLDERS else ()
    excluded = [path for pattern in patterns for path in folder.glob(pattern)]
    return {str(path.relative_to(folder)): path for path in files_under(folder, excluded)}


def read_lock(path: Path) -> Lock:
    remedy = f"restore it, or run `provenbench lock {path.stem}`"
    return parse(Lock, path.read_bytes(), relative_name(path), remedy)


def pinned(definition: Definition, platform: str | None = None) -> Pinned:
    """Read an environment's lock. Raise a Problem if it is missing or out of date."""
    platform = platform or subdir()
    name, remedy = relative_name(definition.lock_path), f"run `provenbench lock {definition.name}`"
    if not definition.lock_path.exists():
        raise Problem(f"{name}: the environment has no lock yet; {remedy}")
    lock = read_lock(definition.lock_path)
    if lock.requested != requested(definition):
        raise Problem(f"{name}: the environment has changed since it was locked; {remedy}")
    if platform not in lock.platforms:
        raise Problem(f"{name}: not locked for {platform}; {remedy}")
    return Pinned(definition, lock.platforms[platform])


@functools.cache
def environments_of(study: Study) -> dict[str, Pinned | None]:
    """Give each target's pinned environment, or None for `host`."""
    by_name: dict[str, Pinned | None] = {HOST: None}
    for name, target in study.config.targets.items():
        if target.environment not in by_name:
            try:
                definition = find_definition(target.environment, study.root)
            except LookupError as error:
                raise study.document.problem(("targets", name, "environment"), str(error)) from None
            by_name[target.environment] = pinned(definition)
    return {name: by_name[target.environment] for name, target in study.config.targets.items()}
