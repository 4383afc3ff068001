"""Forks the `provenbench` command and Snakemake from a Python that has the imports.

A new Python takes up to two seconds to import them, and the tests start thousands. A forked one is
still a process of its own, with the caller's arguments, variables, folder and streams, and a real
exit status. Workers are never forked in this way.
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

_FOLDER = Path(__file__).parent


def client_words(address):
    return [sys.executable, "-I", "-S", str(_FOLDER / "client.py"), address]


class Server:
    """One test runner's server, which starts when it is first needed."""

    def __init__(self):
        self.variables = dict(os.environ)
        self.process = None
        self._stack = contextlib.ExitStack()

    @functools.cached_property
    def folder(self):
        """The folder of the socket, whose path must be shorter than pytest's folders allow."""
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))

    def python(self):
        """Return the words that stand for `sys.executable`."""
        if os.environ.get("PROVENBENCH_TEST_FRESH"):
            return [sys.executable]
        # A test that calls `children.end_all` in its own process ends the server too.
        if not self.process or not psutil.pid_exists(self.process.pid):
            self._start()
        return client_words(self._address)

    def _start(self):
        self._address = f"{self.folder}/socket"
        Path(self._address).unlink(missing_ok=True)
        code = (
            f"import sys; sys.path.append({str(_FOLDER.parent)!r}); import forking.server; "
            "sys.path.pop(); forking.server.serve(sys.argv[1])"
        )
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", code, self._address],
            env=self.variables,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._stack.enter_context(process)
        said = ""
        while (line := process.stdout.readline()) != "ready\n":
            assert line, f"the forking server did not start:\n{said}"
            said += line
        self.process = process

    def stop(self):
        self._stack.close()


SERVER = Server()
