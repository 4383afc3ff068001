"""Installs a lock's packages into a folder."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import installer
import rattler
import rattler.exceptions
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from provenbench.environments import downloads
from provenbench.environments.child_process import in_child_process
from provenbench.environments.lockfile import Packages
from provenbench.model.errors import MachineFault
from provenbench.worker import landlock


def install(packages: Packages, folder: Path, runs_at: Path) -> None:
    """Install into `folder`. `runs_at` is its path at run time, which many files have in them."""
    with ThreadPoolExecutor(6) as pool:
        archives = list(pool.map(downloads.conda_archive, packages.conda))
    wheels = [downloads.wheel(package, packages.python) for package in packages.pip]
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Unpacked afresh from the checked archives: an unpacked copy could have changed unseen.
    with tempfile.TemporaryDirectory(dir=folder.parent) as unpacked:

        def unpack() -> None:
            # A bundle can bring its own packages, whose links and names must not lead outside.
            if landlock.version() >= landlock.REFER_SINCE:  # the installer makes hard links
                os.environ["TMPDIR"] = tempfile.tempdir = unpacked
                landlock.write_only_in([folder.parent])
            asyncio.run(_link(archives, folder, runs_at, Path(unpacked)))
            _complete(folder, runs_at, packages.python, wheels)

        in_child_process("the installer", unpack)


def _complete(folder: Path, runs_at: Path, python: str, wheels: Sequence[Path]) -> None:
    """Tidy the conda packages, and add the wheels."""
    # It holds download addresses and dates, and nothing reads it again.
    shutil.rmtree(folder / "conda-meta")
    # These are a third of the size, and lie at a path where glibc never looks.
    for archive in folder.glob("*-conda-linux-gnu/sysroot/usr/lib64/locale/locale-archive*"):
        archive.unlink()

    if not (folder / "bin/sh").exists():  # an image has no other shell
        (folder / "bin/sh").symlink_to("bash")

    site = str(folder / f"lib/python{python}/site-packages")
    scheme = {"purelib": site, "platlib": site, "data": str(folder)}
    scheme |= {"scripts": str(folder / "bin"), "headers": str(folder / "include")}
    destination = SchemeDictionaryDestination(
        scheme, str(runs_at / "bin/python"), "posix", overwrite_existing=True
    )
    for path in wheels:
        with WheelFile.open(path) as source:
            installer.install(source, destination, {})


async def _link(archives: Sequence[Path], folder: Path, runs_at: Path, unpacked: Path) -> None:
    try:
        records = [await rattler.RepoDataRecord.from_package_archive(path) for path in archives]
        await rattler.install(
            records,
            folder,
            cache_dir=unpacked,
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=runs_at,
        )
    except (rattler.exceptions.InstallerError, rattler.exceptions.IoError) as error:
        free = shutil.disk_usage(folder.parent).free >> 20
        raise MachineFault(
            f"could not unpack the packages, with {free:,} MiB free in the cache ({error}); "
            "if the disk is full, free some of it and run again"
        ) from None
