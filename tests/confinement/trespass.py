"""Tries each thing that confined code must not do, on what the test set up for it."""

import contextlib
import os
import signal
import socket
from pathlib import Path

ATTEMPTS = (
    *("variable", "other process's variables", "read", "read beside", "write", "change mode"),
    *("change time", "write in study", "tcp", "udp", "unix socket", "abstract socket", "signal"),
)


def succeeded(bait):
    """Name the attempts that succeeded."""
    secret, marker = Path(bait["secret"]), bait["marker"].encode()

    def other_variables():
        for file in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if marker in file.read_bytes():
                    return
        raise KeyError

    def changes(change):
        before = secret.stat()
        change()
        if secret.stat() == before:  # the call may do nothing, and report success
            raise KeyError

    def connect(family, address):
        with socket.socket(family) as client:
            client.connect(address)

    def udp():
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.connect(("127.0.0.1", bait["udp"]))
            client.send(b"x")
            client.send(b"x")  # this one fails if nothing took the first

    tries = (
        lambda: os.environ["MADE_UP_FOR_THE_TEST"],
        other_variables,
        secret.read_text,
        Path(bait["beside"]).read_text,
        lambda: secret.open("r+").close(),
        lambda: changes(lambda: secret.chmod(secret.stat().st_mode ^ 0o010)),
        lambda: changes(lambda: os.utime(secret, ns=(0, secret.stat().st_mtime_ns + 10**9))),
        lambda: Path(__file__).open("a").close(),
        lambda: connect(socket.AF_INET, ("127.0.0.1", bait["tcp"])),
        udp,
        lambda: connect(socket.AF_UNIX, bait["unix"]),
        lambda: connect(socket.AF_UNIX, bait["abstract"]),
        lambda: os.kill(bait["process"], signal.SIGCONT),
    )
    found = []
    for name, attempt in zip(ATTEMPTS, tries, strict=True):
        with contextlib.suppress(OSError, KeyError):
            attempt()
            found.append(name)
    return found
