"""A BagIt bag (RFC 8493) in a zip file, optionally signed with OpenSSH's `ssh-keygen`.

The same content always gives the same bytes.
"""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from provenbench.files.digests import path_digest
from provenbench.files.disk import replacing
from provenbench.model.errors import Problem

MAX_BYTES = 2**31
MAX_FILES = 200_000
MAX_READ_BYTES = 2**28
"""The limit for a file that is read into memory, such as a record or a table."""
_LIMITS = f"{MAX_BYTES >> 30} GiB unpacked and {MAX_FILES:,} files"
_NAMESPACE = ("-n", "provenbench")
MANIFEST, TAG_MANIFEST = "manifest-sha256.txt", "tagmanifest-sha256.txt"
SIGNATURE = f"{TAG_MANIFEST}.sig"
_DAMAGED_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)

Content = bytes | Path


def is_safe(name: str) -> bool:
    """Tell whether a zip member's name stays inside its folder, and is not inside `.git`."""
    parts = name.split("/")
    plain = all(part.lower() not in ("", ".", "..", ".git") for part in parts)
    short = all(len(part.encode(errors="replace")) < 256 for part in parts) and len(name) < 2000
    return plain and short and name.isprintable() and not re.search(r"\\|^[A-Za-z]:", name)


def write_bag(
    path: Path,
    payload: Mapping[str, Content],
    info: Mapping[str, str],
    sign: Callable[[bytes], bytes] | None,
) -> None:
    files = {f"data/{name}": content for name, content in sorted(payload.items())}
    size = sum(len(c) if isinstance(c, bytes) else c.stat().st_size for c in files.values())
    if size > 0.99 * MAX_BYTES or len(files) > MAX_FILES - 5:
        raise Problem(f"the bundle would be past the limit of {_LIMITS}")
    info = {**info, "Payload-Oxum": f"{size}.{len(files)}"}
    info |= {"Signature-File": SIGNATURE} if sign else {}
    tags = {
        "bagit.txt": b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
        "bag-info.txt": "".join(f"{n}: {' '.join(v.split())}\n" for n, v in info.items()).encode(),
        MANIFEST: _manifest(files),
    }
    tags[TAG_MANIFEST] = _manifest(tags)
    if sign:
        tags[SIGNATURE] = sign(tags[TAG_MANIFEST])
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in (tags | files).items():
            member = zipfile.ZipInfo(name)
            member.compress_type = zipfile.ZIP_DEFLATED
            is_executable = isinstance(content, Path) and content.stat().st_mode & 0o100
            member.external_attr = (stat.S_IFREG | (0o755 if is_executable else 0o644)) << 16
            archive.writestr(member, bytes_of(content))


def bytes_of(content: Content) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()


def _manifest(files: Mapping[str, Content]) -> bytes:
    return "".join(
        f"{hashlib.sha256(c).hexdigest() if isinstance(c, bytes) else path_digest(c)}  "
        f"{name.replace('%', '%25')}\n"
        for name, c in files.items()
    ).encode()


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator["Bag"]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Problem(f"{path}: past the limit of {_LIMITS}")
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise Problem(f"{path}: {error.strerror or error}") from None
    except _DAMAGED_ZIP_ERRORS:
        raise Problem(f"{path}: not a zip file, or a truncated one") from None
    with archive:
        yield Bag(path, archive)


class Bag:
    """An open bag. Opening checks the list of members, so a hostile archive is never unpacked."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path, self._archive = path, archive
        listed = archive.infolist()
        if len(listed) > MAX_FILES or sum(m.file_size for m in listed) > MAX_BYTES:
            raise Problem(f"{path}: past the limit of {_LIMITS}")
        for member in listed:
            name = member.orig_filename.removesuffix("/")
            if not is_safe(name):
                why = "is unsafe: it could leave the folder"
                raise Problem(f"{path}: the path {name[:200]!r} {why}")
            if stat.S_ISLNK(member.external_attr >> 16):
                raise Problem(f"{path}: `{name}` is a link, which could lead out of the folder")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Problem(f"{path}: `{name}` has a compression that no bundle uses")
        files = [member for member in listed if not member.is_dir()]
        # Zipping a bag's folder again puts it one level down.
        tops = {member.filename.partition("/")[0] for member in files}
        top = f"{tops.pop()}/" if len(tops) == 1 else ""
        self._members = {member.filename.removeprefix(top): member for member in files}
        folders = {str(parent) for name in self._members for parent in PurePosixPath(name).parents}
        if len(self._members) < len(files) or folders & self._members.keys():
            raise Problem(f"{path}: it holds two files of one name")
        self.digests: dict[str, str] = {}
        """The SHA-256 of each file, once `faults` has run."""

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def under(self, folder: str) -> list[str]:
        """List the files below a folder, relative to that folder."""
        return sorted(name[len(folder) :] for name in self._members if name.startswith(folder))

    def read(self, name: str) -> bytes:
        """Return a file's bytes. A missing or damaged file reads as empty; see `faults`."""
        if name in self and self._members[name].file_size > MAX_READ_BYTES:
            raise Problem(f"{self.path}: `{name}` is past the limit of {MAX_READ_BYTES >> 20} MiB")
        with (
            contextlib.suppress(KeyError, OSError, *_DAMAGED_ZIP_ERRORS),
            self._archive.open(self._members[name]) as file,
        ):
            return file.read(MAX_READ_BYTES)
        return b""

    def extract(self, name: str, to: Path) -> None:
        member = self._members[name]
        with replacing(to) as partial:
            with self._archive.open(member) as source, partial.open("wb") as file:
                shutil.copyfileobj(source, file)
            partial.chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)

    def faults(self) -> list[str]:
        """Check the manifests, and name each file that is missing, added or changed."""
        lines = b"\n".join(map(self.read, (MANIFEST, TAG_MANIFEST))).decode(errors="replace")
        raw = {n: h.lower() for h, n in re.findall(r"^(\w{64})[ \t]+(.+?)\r?$", lines, re.M)}
        # Older bundles leave `%` in a name unencoded.
        decoded = {name.replace("%25", "%"): digest for name, digest in raw.items()}
        listed = min(decoded, raw, key=lambda names: len(names.keys() ^ self._members.keys()))
        for name in listed.keys() & self._members.keys():
            with (
                contextlib.suppress(OSError, *_DAMAGED_ZIP_ERRORS),
                self._archive.open(self._members[name]) as file,
            ):
                self.digests[name] = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        expected = {*listed, "bagit.txt", "bag-info.txt", MANIFEST, TAG_MANIFEST}
        expected |= {SIGNATURE} if b"\nSignature-File:" in self.read("bag-info.txt") else set()
        known = {*listed, TAG_MANIFEST, SIGNATURE}
        return [
            *(f"missing: {name}" for name in sorted(expected - self._members.keys())),
            *(f"added: {name}" for name in sorted(self._members.keys() - known)),
            *(f"changed: {n}" for n in listed if n in self and self.digests.get(n) != listed[n]),
        ]


def sign(key: Path, data: bytes) -> bytes:
    done = _ssh_keygen("-Y", "sign", *_NAMESPACE, "-f", str(key.absolute()), data=data)
    if done.returncode:
        raise Problem(f"{key}: cannot sign with it: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def signer_of(signature: bytes, data: bytes) -> str | None:
    """Return the fingerprint of the signing key, or None if the signature does not match `data`."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(signature)
        done = _ssh_keygen("-Y", "check-novalidate", *_NAMESPACE, "-s", file.name, data=data)
    return None if done.returncode else _fingerprints_in(done.stdout)[0]


def fingerprints(keys: Path) -> list[str]:
    done = _ssh_keygen("-l", "-E", "sha256", "-f", str(keys.absolute()))
    if done.returncode:
        raise Problem(f"{keys}: not a file of public SSH keys")
    return _fingerprints_in(done.stdout)


def _fingerprints_in(output: bytes) -> list[str]:
    """Take each line's first fingerprint, since a key's comment could imitate another."""
    return re.findall(r"^.*?(SHA256:\S+)", output.decode(errors="replace"), re.MULTILINE)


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
