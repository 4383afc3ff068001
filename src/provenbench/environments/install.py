"""Fetches a lock's packages into the cache, checks their hashes, and installs them."""

import asyncio
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import installer
import rattler
import rattler.exceptions
import requests
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from requests.adapters import HTTPAdapter, Retry

from provenbench.environments.lockfile import CondaPackage, Packages, PipPackage
from provenbench.files.digests import path_digest
from provenbench.files.disk import replacing
from provenbench.files.layout import cache
from provenbench.files.programs import ending_with_this_process
from provenbench.model.errors import MachineFault, Problem
from provenbench.worker import landlock


def channel() -> rattler.Channel:
    """Return conda-forge, or the user's mirror of it."""
    return rattler.Channel(os.environ.get("PROVENBENCH_CHANNEL", "conda-forge"))


def conda_archive(package: CondaPackage) -> Path:
    address = f"{channel().base_url.rstrip('/')}/{package.subdir}/{package.file_name}"
    return archive(package.file_name, package.sha256, lambda: address)


def archive(name: str, sha256: str, address: Callable[[], str]) -> Path:
    """Return a package's file in the cache. `address` is called only if it must be fetched."""
    path = cache() / "packages" / sha256 / name
    if path_digest(path) != sha256:
        with replacing(path) as partial:
            download(address(), partial, name)
            if (actual := path_digest(partial)) != sha256:
                why = f"{name} has the SHA-256 hash {actual}, but its lock says {sha256}"
                raise Problem(f"{why}; nothing was installed")
    return path


def download(address: str, path: Path, name: str) -> None:
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=Retry(3, backoff_factor=0.5)))
        try:
            with session.get(address, stream=True, timeout=(20, 120)) as response:
                if response.status_code in (403, 404, 410):
                    raise Problem(
                        f"{name} is pinned, but is no longer served. Nothing takes its place "
                        "unasked: use a mirror that has it, or pin again (`provenbench lock`)"
                    )
                response.raise_for_status()
                with path.open("wb") as file:
                    file.writelines(response.iter_content(1 << 20))
        except requests.RequestException as error:
            why = f"could not download {name} ({type(error).__name__})"
            raise MachineFault(f"{why}; check the network and run again") from None


def wheel(package: PipPackage, python: str) -> Path:
    folder = cache() / "packages" / package.sha256
    for path in folder.glob("*.whl"):
        if path_digest(path) == package.sha256:
            return path
    with tempfile.TemporaryDirectory() as scratch:
        wanted = Path(scratch, "requirements.txt")
        wanted.write_text(f"{package.name}=={package.version} --hash=sha256:{package.sha256}")
        options = ["--no-deps", "--require-hashes", "--python-version", python]
        pip("download", *options, "--only-binary=:all:", "-d", scratch, "-r", str(wanted))
        (fetched,) = Path(scratch).glob("*.whl")
        with replacing(folder / fetched.name) as partial:
            shutil.copyfile(fetched, partial)
    return folder / fetched.name


def pip(*words: str) -> str:
    command = [sys.executable, "-I", "-m", "pip", "--quiet", "--disable-pip-version-check", *words]
    env = {n: v for n, v in os.environ.items() if n != "PYTHONPATH"} | {"PYTHONNOUSERSITE": "1"}
    done = subprocess.run(
        command, capture_output=True, text=True, env=env, preexec_fn=ending_with_this_process()
    )
    if done.returncode:
        raise Problem(f"pip failed: {done.stderr.strip()[-1500:]}")
    return done.stdout


T = TypeVar("T")


def install(packages: Packages, folder: Path, runs_at: Path) -> None:
    """Install into `folder`. `runs_at` is the folder's path at run time, which many files embed."""
    with ThreadPoolExecutor(6) as pool:
        archives = list(pool.map(conda_archive, packages.conda))
    wheels = [wheel(package, packages.python) for package in packages.pip]
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Always unpack from the checked archives, since a cached unpacked copy could have been changed.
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
    # conda-meta holds download addresses and dates, and nothing reads it again.
    shutil.rmtree(folder / "conda-meta")
    # The locale archives are a third of the total size, and glibc never looks at this path.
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


def in_child_process(what: str, work: Callable[[], T]) -> T:
    """Run `work` in a forked child. Return its result, or raise its Problem or OSError.

    `what` names the work in messages. rattler needs this because it delivers each result from a
    thread that cannot be joined. If that thread is still in Python when the interpreter shuts down,
    the process crashes (PyO3/pyo3-async-runtimes, issue 40). A forked child leaves by `os._exit`,
    which skips the shutdown.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent kills this process
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        try:
            sender.send(work())
        except (Problem, OSError) as error:
            sender.send(error)

    child = multiprocessing.get_context("fork").Process(target=run)
    with sender:
        child.start()
    try:
        outcome: T | Exception = receiver.recv()
    except EOFError:
        child.join()
        raise MachineFault(f"{what} stopped early (status {child.exitcode}); run again") from None
    finally:
        receiver.close()
        child.kill()
        child.join()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
