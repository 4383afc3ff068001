"""Frees what provenbench wrote to the cache. All of it can be built or fetched again."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from provenbench.environments import datasets, folders
from provenbench.environments.docker_engine import engine
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import RUNTIMES, docker
from provenbench.files.digests import path_digest
from provenbench.files.disk import is_partial, remove_abandoned_scratch
from provenbench.files.layout import cache
from provenbench.model.errors import MachineFault
from provenbench.study.loading import Study

_SHORT, _SHA256 = "[0-9a-f]{16}", "[0-9a-f]{64}"


def _in_image(home: Path) -> Iterable[Path]:
    return (path for path in home.iterdir() if not folders.is_temporary(path))


def _in_environment(home: Path) -> Iterable[Path]:
    for path in home.iterdir():
        if path.name in ("env", "root") and not path.is_symlink():
            yield from folders.added_files(path)
        elif not (path.name in ("env.seal", "root.seal") or folders.is_temporary(path)):
            yield path


def _in_package(folder: Path) -> Iterable[Path]:
    return (p for p in folder.iterdir() if not is_partial(p) and path_digest(p) != folder.name)


def _in_repository(folder: Path) -> Iterable[Path]:
    """Accept a bare repository, and the temporary folder of a clone that was killed."""
    if folders.is_temporary(folder):
        return (path for path in folder.iterdir() if path.name != "clone")
    return () if (folder / "HEAD").is_file() and (folder / "objects").is_dir() else folder.iterdir()


@dataclass(frozen=True)
class Kind:
    """One folder of the cache."""

    names: str
    """A regular expression for the names that provenbench gives its entries."""
    foreign_in: Callable[[Path], Iterable[Path]] = lambda _: ()
    """Lists the user's files in an entry. By default, a tool fills the entry as it likes."""

    def first_foreign(self, entry: Path) -> Path | None:
        """Return the entry or a file in it that provenbench did not write, if there is one."""
        if entry.is_symlink() or not re.fullmatch(self.names, entry.name):
            return entry
        if entry.is_dir():
            return next(iter(self.foreign_in(entry)), None)
        return None if entry.suffix else entry  # the names of folders have no suffix


KINDS = {
    "images": Kind(_SHORT, _in_image),
    "environments": Kind(rf"{_SHORT}(-mounted|-x86_64|-aarch64)?", _in_environment),
    "compiled": Kind(rf"{_SHORT}-(docker|apptainer|prefix)(@[0-9a-f]{{8}})?(\.seal)?"),
    "extensions": Kind(_SHORT),
    "packages": Kind(_SHA256, _in_package),
    "datasets": Kind(rf"{_SHORT}(\.names)?", datasets.added_files),
    # The solver and apt name these.
    "index": Kind(
        r"[0-9a-f]{8}\.(json|info\.json|lock|shards-cache-v\d+)|shards-v\d+"
        r"|debian-\w+-(amd64|arm64)"
    ),
    "repositories": Kind(rf"{_SHA256}|tmp\w{{8}}", _in_repository),
}


_MOST_NAMED = 5


def clean(keeping: Study | None, *, dry_run: bool) -> Iterator[str]:
    """Remove what the study `keeping` does not use, and yield lines that say what was freed."""
    kept, total = set(map(_owner, _used_by(keeping))) if keeping else set(), 0
    spared = []
    for kind, entries in KINDS.items():
        count = size = 0
        for path in sorted(cache().glob(f"{kind}/*")):
            if _owner(path) in kept:
                continue
            if foreign := entries.first_foreign(path):
                what = "it" if foreign == path else f"its {foreign.relative_to(path)}"
                spared.append(f"Kept {path}: provenbench did not write {what}")
                continue
            try:
                size += _size(path) + (_free_images(path.name, dry_run) if kind == "images" else 0)
            except MachineFault as fault:
                yield f"Kept the image {path.name}: {fault}"
                continue
            count += 1
            if not dry_run:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        total += size
        if count:
            yield f"{kind}: {count}, {size / 2**20:,.0f} MiB"
    yield from spared[:_MOST_NAMED]
    if more := len(spared[_MOST_NAMED:]):
        yield f"Kept {more:,} more that provenbench did not write"
    if not dry_run:
        remove_abandoned_scratch()
    yield f"{'Would free' if dry_run else 'Freed'} {total / 2**20:,.0f} MiB."


def _owner(path: Path) -> Path:
    """Give the name that a folder shares with its manifest and its copies for cluster nodes."""
    return path.with_name(path.stem.partition("@")[0])


def _used_by(study: Study) -> Iterator[Path]:
    for environment in filter(None, environments_of(study).values()):
        packages = environment.packages
        yield cache() / "images" / docker.image_name(environment)
        yield folders.system_folder(environment).path.parent
        yield from (
            folders.packages_folder(environment, mounted=m).path.parent for m in (True, False)
        )
        yield from (folders.compiled_folder(environment, runtime) for runtime in RUNTIMES)
        for some in (packages.conda, packages.pip, packages.debian):
            yield from (cache() / "packages" / package.sha256 for package in some)
    for workload in study.workloads.values():
        yield from map(datasets.folder_of, workload.datasets.values())


def _free_images(name: str, dry_run: bool) -> int:
    """Remove this cache's own images, since other users share the engine. Return their size."""
    with engine() as client:
        found = client.images.list(f"{docker.REPOSITORY}:{name}-*")
        for tag in (tag for image in found for tag in image.tags if f":{name}-" in tag):
            if not dry_run:
                client.images.remove(tag)
        return sum(image.attrs["Size"] for image in found)


def _size(path: Path) -> int:
    files = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    return sum(file.lstat().st_size for file in (path, *files))
