"""Runs an environment from a folder of the user's cache. It needs no engine and no root."""

from collections.abc import Generator
from pathlib import Path

from provenbench.environments.confinement import software
from provenbench.environments.folders import packages_folder
from provenbench.environments.lockfile import Pinned
from provenbench.environments.runtimes import base
from provenbench.files.shipped import PACKAGE


class Prefix(base.PinnedRuntime, base.LocalRuntime):
    name = "prefix"

    @classmethod
    def refusal(cls, environment: Pinned) -> str | None:
        return "it has a system of its own" if environment.has_system else None

    @property
    def folder(self) -> Path:
        return packages_folder(self._environment, mounted=False).path

    def build(self) -> None:
        packages_folder(self._environment, mounted=False).build()

    def software(self, launch: base.Launch) -> list[Path]:
        return [*software.system(), self.folder]

    def output(self, launch: base.Launch) -> Generator[bytes, None, None]:
        words = [str(self.folder / "bin/python"), str(PACKAGE / "worker/boot.py"), *launch.words]
        yield from self.run(words, self.variables(self.folder, launch), launch)
