"""Fetches data sets into the user's cache, and checks their hashes before each use."""

import gzip
import io
import logging
import os
import shutil
import tempfile
import zlib
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import is_partial, locked, replacing, write_whole
from provenbench.files.layout import cache
from provenbench.model.errors import MachineFault, Problem
from provenbench.study.config import DataFile, Dataset


def digest_of(dataset: Dataset) -> str:
    return digest({name: file.sha256 for name, file in dataset.files.items()})


def folder_of(dataset: Dataset) -> Path:
    return cache() / "datasets" / digest_of(dataset)[:16]


def fetch(name: str, dataset: Dataset, study: Path) -> Path:
    """Return a data set's folder in the cache, after fetching each missing or damaged file."""
    folder = folder_of(dataset)
    with locked(folder), tempfile.TemporaryDirectory() as scratch:
        for file_name, file in dataset.files.items():
            if path_digest(folder / file_name) != file.sha256:
                logging.getLogger(__name__).info("Fetching %s of %s", file_name, name)
                write_whole(folder.with_suffix(".names"), "\n".join(dataset.files))
                _fetch_file(f"{name}/{file_name}", file, folder / file_name, study, Path(scratch))
    return folder


def added_files(folder: Path) -> list[Path]:
    """List the files in a cached data set's folder that `fetch` did not put there."""
    paths, names = [p for p in folder.iterdir() if not is_partial(p)], folder.with_suffix(".names")
    if names.is_file():
        return [path for path in paths if path.name not in names.read_text("utf-8").splitlines()]
    # Releases up to 0.3 stored no list of names. A complete data set's digest is its folder's name.
    is_whole = digest({path.name: path_digest(path) for path in paths}).startswith(folder.name)
    return [] if is_whole else paths


def _fetch_file(name: str, file: DataFile, path: Path, study: Path, scratch: Path) -> None:
    """Copy a file from the first source that has it. A source with other content is an error."""
    data_folder = os.environ.get("PROVENBENCH_DATA")
    copies = [f"{data_folder}/{path.name}{suffix}" for suffix in ("", ".gz") if data_folder]
    failures = []
    for source in [*copies, *file.sources]:
        try:
            local = _local_copy(source, study, scratch)
        except Problem as problem:
            failures.append(f"\n  {source}: {problem}")
            continue
        opener = gzip.open if source.endswith(".gz") and path.suffix != ".gz" else io.open
        with replacing(path) as partial:
            try:
                with opener(local, "rb") as content, partial.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise Problem(f"{name}: {source} is damaged ({error}), so it is refused") from None
            if (sha256 := path_digest(partial)) != file.sha256:
                why = f"has the SHA-256 hash {sha256}, not {file.sha256}"
                raise Problem(f"{name}: {source} {why}, so it is refused")
        return
    raise MachineFault(
        f"{name} could not be fetched. Set PROVENBENCH_DATA to a folder that has it, or mend one "
        f"of these:{''.join(failures)}"
    )


def _local_copy(source: str, study: Path, scratch: Path) -> Path:
    """Give a local file for a path, an address, or `debian:PACKAGE/FILE` (a file in a package)."""
    if source.startswith(("http://", "https://")):
        from provenbench.environments.install import download

        download(source, scratch / "download", "the file")
        return scratch / "download"
    if source.startswith("debian:"):
        from provenbench.environments import debian

        package, _, name = source.removeprefix("debian:").partition("/")
        if not (scratch / package).exists():
            debian.unpack_one(debian.unpinned_archive(package, scratch), scratch / package)
        source = str(scratch / package / name)
    if not (path := study / Path(source).expanduser()).is_file():
        raise Problem("no such file")
    return path
