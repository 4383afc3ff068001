import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from provenbench.study import received


@pytest.fixture
def secret(tmp_path):
    """A file of the user's, outside the study."""
    (tmp_path / "diary.txt").write_text("made-up secret 4711\n")
    return tmp_path / "diary.txt"


@pytest.fixture
def bait(study, secret, monkeypatch):
    """Sets up a variable, files, servers and a process, and gives the study `trespass.py`."""
    marker = secrets.token_hex(8)
    monkeypatch.setenv("MADE_UP_FOR_THE_TEST", marker)
    study.write("trespass.py", Path(__file__).with_name("trespass.py").read_text())
    with contextlib.ExitStack() as stack:

        def server(family, address, kind=socket.SOCK_STREAM):
            made = stack.enter_context(socket.socket(family, kind))
            made.bind(address)
            if kind == socket.SOCK_STREAM:
                made.listen(100)
            return made.getsockname()

        process = stack.enter_context(subprocess.Popen(["sleep", "900"], env=os.environ))
        stack.callback(process.kill)
        short = stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path must be
        yield {
            "marker": marker,
            "secret": str(secret),
            "beside": str(study.write("notes.txt", "made up")),
            "tcp": server(socket.AF_INET, ("127.0.0.1", 0))[1],
            "udp": server(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM)[1],
            "unix": server(socket.AF_UNIX, f"{short}/agent"),
            "abstract": server(socket.AF_UNIX, f"\0{marker}").decode(),
            "process": process.pid,
        }


@pytest.fixture
def receive(study):
    """Marks the study as one from a bundle that had these files."""
    return lambda *names: study.write(received.LISTING, received.listing_text("0" * 64, names))
