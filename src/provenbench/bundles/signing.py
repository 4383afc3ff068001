"""SSH signatures, through OpenSSH's own `ssh-keygen`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from provenbench.model.errors import Problem

_NAMESPACE = ("-n", "provenbench")


def sign(key: Path, data: bytes) -> bytes:
    done = _ssh_keygen("-Y", "sign", *_NAMESPACE, "-f", str(key.absolute()), data=data)
    if done.returncode:
        raise Problem(f"{key}: cannot sign with it: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def signer_of(signature: bytes, data: bytes) -> str | None:
    """Return the fingerprint of the key that signed, or None if the signature does not fit."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(signature)
        done = _ssh_keygen("-Y", "check-novalidate", *_NAMESPACE, "-s", file.name, data=data)
    return None if done.returncode else _fingerprints_in(done.stdout)[0]


def fingerprints(keys: Path) -> list[str]:
    done = _ssh_keygen("-l", "-E", "sha256", "-f", str(keys.absolute()))
    if done.returncode:
        raise Problem(f"{keys}: not a file of public SSH keys")
    return _fingerprints_in(done.stdout)


def _fingerprints_in(said: bytes) -> list[str]:
    """Take each line's first fingerprint, since a key's comment could imitate another."""
    return re.findall(r"^.*?(SHA256:\S+)", said.decode(errors="replace"), re.MULTILINE)


def _ssh_keygen(*words: str, data: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(
            ["ssh-keygen", *words],
            input=data,
            capture_output=True,
            env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
            start_new_session=not sys.stdin.isatty(),  # so that it cannot ask for a passphrase
        )
    except FileNotFoundError:
        raise Problem("signatures need `ssh-keygen`; install OpenSSH's client") from None
