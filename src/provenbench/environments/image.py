"""Packs an installed environment as a container image, with no base image.

Nothing in it depends on the date, the user or the machine, so one lock gives one image id.
"""

import json
import platform
import tarfile
from collections.abc import Iterator
from pathlib import Path

from provenbench.files.digests import path_digest

PREFIX = Path("/opt/env")
MACHINE = platform.machine()
# conda-forge's programs ask for the system's loader. conda-forge's glibc package supplies it.
GLIBC = Path(f"{MACHINE}-conda-linux-gnu/sysroot/lib64")


def write_skeleton(root: Path) -> None:
    """Write the smallest system on which the packages run, once they are at `PREFIX` in it."""
    # NVIDIA's runtime mounts the host's driver into usr/lib64.
    for name in ("etc", "opt/env", "tmp", "usr/lib64"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in ("lib64", "lib", "bin", "usr/bin"):
        (root / name).symlink_to(PREFIX / ("bin" if name.endswith("bin") else GLIBC))


def write_layer(root: Path, layer: Path) -> None:
    with tarfile.open(layer, "w", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted(root.rglob("*")):
            name = str(path.relative_to(root))
            if path.is_symlink():
                archive.addfile(_entry(name, tarfile.SYMTYPE, link=path.readlink()))
            elif path.is_dir():
                archive.addfile(_entry(name, tarfile.DIRTYPE))
            else:
                entry = _entry(name, tarfile.REGTYPE, size=path.stat().st_size)
                entry.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
                with path.open("rb") as file:
                    archive.addfile(entry, file)


def loadable(layer: Path, tag: str) -> Iterator[bytes]:
    """Stream the archive that `docker load` takes."""
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[MACHINE],
        "os": "linux",
        "created": "1970-01-01T00:00:00Z",
        "config": {"Labels": {"provenbench": "environment"}},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{path_digest(layer)}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    for name, value in (("config.json", config), ("manifest.json", manifest)):
        data = json.dumps(value).encode()
        yield _entry(name, tarfile.REGTYPE, size=len(data)).tobuf()
        yield data + bytes(-len(data) % tarfile.BLOCKSIZE)
    yield _entry("layer.tar", tarfile.REGTYPE, size=layer.stat().st_size).tobuf(tarfile.GNU_FORMAT)
    with layer.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")
    yield bytes(2 * tarfile.BLOCKSIZE)


def _entry(name: str, kind: bytes, *, size: int = 0, link: Path | None = None) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.size, entry.mode, entry.linkname = kind, size, 0o755, str(link or "")
    return entry
