"""Runs workers in the current Python, with this machine's own drivers. Nothing is built."""

import sys
from collections.abc import Generator
from pathlib import Path

from provenbench.environments.confinement import software
from provenbench.environments.runtimes.base import Launch, LocalRuntime
from provenbench.environments.user_variables import host_variables
from provenbench.files.shipped import PACKAGE


class Host(LocalRuntime):
    name = "host"

    def build(self) -> None:
        return None

    def software(self, launch: Launch) -> list[Path]:
        # Only the user's shell grants access to folders. The target's `env` may be untrusted.
        return software.on_host(launch.confinement.shell_variables if launch.confinement else {})

    def output(self, launch: Launch) -> Generator[bytes, None, None]:
        words = [sys.executable, str(PACKAGE / "worker/boot.py"), *launch.words]
        inherited = host_variables()
        if launch.confinement:
            private = {
                "HOME": str(launch.home),
                "TMPDIR": str(launch.scratch),
                "USER": "provenbench",
            }
            inherited = {**launch.confinement.shell_variables, **private}
        variables = {**inherited, **launch.variables, **launch.confined_variables}
        yield from self.run(words, variables, launch)
