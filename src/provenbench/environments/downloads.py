"""Fetches locked packages into the cache, and checks their hashes before each use."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import rattler
import requests
from requests.adapters import HTTPAdapter, Retry

from provenbench.environments.lockfile import CondaPackage, PipPackage
from provenbench.files.digests import path_digest
from provenbench.files.disk import replacing
from provenbench.files.layout import cache
from provenbench.files.programs import ending_with_this_process
from provenbench.model.errors import MachineFault, Problem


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
                raise Problem(
                    f"{name} has the SHA-256 hash {actual}, but its lock says {sha256}; "
                    "nothing was installed"
                )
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
            raise MachineFault(
                f"could not download {name} ({type(error).__name__}); "
                "check the network and run again"
            ) from None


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
    done = subprocess.run(
        [sys.executable, "-I", "-m", "pip", "--quiet", "--disable-pip-version-check", *words],
        capture_output=True,
        text=True,
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        | {"PYTHONNOUSERSITE": "1"},
        preexec_fn=ending_with_this_process(),
    )
    if done.returncode:
        raise Problem(f"pip failed: {done.stderr.strip()[-1500:]}")
    return done.stdout
