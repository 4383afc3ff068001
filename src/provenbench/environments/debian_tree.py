"""Unpacks Debian's packages as a root file system. It needs no root, and runs no script."""

import contextlib
import io
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from provenbench.environments import debian
from provenbench.environments.lockfile import DebianPackage
from provenbench.files.tarballs import tarfile
from provenbench.model.errors import Problem

_MERGED = ("bin", "sbin", "lib", "lib64")
_UNUSED = re.compile(r"usr/share/((man|info|locale|icons)/|doc/(?!.*/copyright$))")
_ALTERNATIVE = re.compile(r"--(?:install|slave)\s+(/\S+)\s+\S+\s+(/\S+)")


def unpack(packages: Sequence[DebianPackage], root: Path) -> None:
    root = root.resolve()
    for folder in (*(f"usr/{name}" for name in _MERGED), "opt/env", "tmp", "etc"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name in _MERGED:
        (root / name).symlink_to(f"usr/{name}")
    with ThreadPoolExecutor(6) as pool:
        archives = list(pool.map(debian.archive, packages))
        scripts = list(pool.map(lambda path: unpack_one(path, root), archives))
    # Of all that the packages' scripts would do, programs need only these links, such as `cc`.
    for link, destination in _ALTERNATIVE.findall("\n".join(scripts).replace("\\\n", " ")):
        path = root / link[1:]
        if (root / destination[1:]).is_file() and path.parent.resolve().is_relative_to(root):
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                path.symlink_to(destination)


def _open_part(package: Path, name: str) -> tarfile.TarFile:
    """Open `data` or `control` in a package, which is an `ar` archive with 60-byte headers."""
    with package.open("rb") as file:
        file.seek(8)
        while not (header := file.read(60)).startswith(f"{name}.tar".encode()):
            file.seek((int(header[48:58]) + 1) // 2 * 2, io.SEEK_CUR)
        return tarfile.open(fileobj=io.BytesIO(file.read(int(header[48:58]))), mode="r|*")


def unpack_one(package: Path, root: Path) -> str:
    """Unpack one package, and return the text of its `postinst` script."""
    with _open_part(package, "data") as data:
        for member in data:
            name = member.name.removeprefix("./")
            if _UNUSED.match(name) or name in _MERGED:
                continue
            if not (root / name).parent.resolve().is_relative_to(root.resolve()) and name not in (
                "",
                ".",
            ):
                raise Problem(
                    f"{package.name} has the path `{name}`, which leads out of its system"
                )
            if member.isdir():
                (root / name).mkdir(parents=True, exist_ok=True)
            else:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                member.uid = member.gid = member.uname = member.gname = None  # type: ignore[assignment]
                data.extract(member, root, filter="tar")
    with _open_part(package, "control") as control:
        for member in control:
            if member.name == "./postinst" and (script := control.extractfile(member)):
                return script.read().decode(errors="replace")
    return ""
