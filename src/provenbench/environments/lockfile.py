"""An environment's lock: exact builds and their hashes, and never an address."""

import functools
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from provenbench.digests import digest
from provenbench.environments.definition import HOST, Definition, find_definition
from provenbench.errors import Problem
from provenbench.stored import Stored, parse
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


class Packages(Stored):
    conda: list[CondaPackage]
    pip: list[PipPackage]

    @property
    def python(self) -> str:
        """Such as `3.12`."""
        version = next(package.version for package in self.conda if package.name == "python")
        return ".".join(version.split(".")[:2])


class Lock(Stored):
    format: Literal[1] = 1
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
        return digest(self.packages.model_dump())


def subdir() -> str:
    return {"x86_64": "linux-64"}.get(platform.machine(), f"linux-{platform.machine()}")


def requested(definition: Definition) -> dict[str, list[str]]:
    return {"conda": definition.conda, "pip": definition.pip}


def read_lock(path: Path) -> Lock:
    remedy = f"restore it, or run `provenbench lock {path.stem}`"
    return parse(Lock, path.read_bytes(), f"envs/{path.name}", remedy)


def pinned(definition: Definition) -> Pinned:
    name, remedy = f"envs/{definition.lock_path.name}", f"run `provenbench lock {definition.name}`"
    if not definition.lock_path.exists():
        raise Problem(f"{name}: the environment has no lock yet; {remedy}")
    lock = read_lock(definition.lock_path)
    if lock.requested != requested(definition):
        raise Problem(f"{name}: the environment has changed since it was locked; {remedy}")
    if subdir() not in lock.platforms:
        raise Problem(f"{name}: not locked for {subdir()}; {remedy}")
    return Pinned(definition, lock.platforms[subdir()])


@functools.cache
def environments_of(study: Study) -> dict[str, Pinned | None]:
    """Each target's environment; None for `host`."""
    by_name: dict[str, Pinned | None] = {HOST: None}
    for name, target in study.config.targets.items():
        if target.environment not in by_name:
            try:
                definition = find_definition(target.environment, study.root)
            except LookupError as error:
                raise study.document.problem(("targets", name, "environment"), str(error)) from None
            by_name[target.environment] = pinned(definition)
    return {name: by_name[target.environment] for name, target in study.config.targets.items()}
