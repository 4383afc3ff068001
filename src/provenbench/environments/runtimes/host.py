"""Runs workers in the current Python, with this machine's own drivers. Nothing is built."""

import sys
from collections.abc import Generator

from provenbench.environments.runtimes.base import Launch, Runtime, local_output
from provenbench.environments.user_variables import host_variables
from provenbench.files.shipped import PACKAGE


class Host(Runtime):
    name = "host"

    def build(self) -> None:
        return None

    def output(self, launch: Launch) -> Generator[bytes, None, None]:
        words = [sys.executable, str(PACKAGE / "worker/boot.py"), *launch.words]
        yield from local_output(words, {**host_variables(), **launch.variables}, launch)
