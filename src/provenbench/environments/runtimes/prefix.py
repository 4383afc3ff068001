"""A lock installed into a folder of the user's cache. It needs no engine and no root."""

import logging
import shutil
from collections.abc import Generator

from provenbench.disk import locked
from provenbench.environments.lockfile import Pinned
from provenbench.environments.runtimes import base
from provenbench.layout import cache
from provenbench.shipped import PACKAGE


class Prefix(base.Runtime):
    name = "prefix"

    def __init__(self, environment: Pinned) -> None:
        self._environment = environment
        self._home = cache() / "environments" / environment.digest[:16]
        self.folder = self._home / "env"

    def build(self) -> None:
        # The path is written into the files, so it is built in place and marked at the end.
        complete = self._home / "complete"
        with locked(self._home):
            if complete.exists() and (self.folder / "bin/python").exists():
                return
            from provenbench.environments.install import install

            logging.getLogger(__name__).info("Building %s as a prefix", self._environment.name)
            complete.unlink(missing_ok=True)
            shutil.rmtree(self.folder, ignore_errors=True)
            install(self._environment.packages, self.folder, self.folder)
            complete.touch()

    def output(self, launch: base.Launch) -> Generator[bytes, None, None]:
        compiled = base.compiled_folder(self._environment, self.name)
        words = [str(self.folder / "bin/python"), str(PACKAGE / "worker/boot.py"), *launch.words]
        variables = base.pinned_variables(self.folder, compiled, launch)
        yield from base.local_output(words, variables, launch.errors)
