"""The versions of the packages and libraries that this Python sees."""

import ctypes
import functools
import os
import platform
import re
import sys
from pathlib import Path

from provenbench.digests import path_digest
from provenbench.worker.uses import package_use

# Libraries that shipped workloads load through ctypes.
SONAMES = {"clblast": "libclblast.so.1", "cublas": "libcublas.so"}


def versions() -> dict[str, str | None]:
    names = ("python", "blas", *SONAMES)
    return packages() | {f"library:{name}": library_version(name) for name in names}


@functools.cache
def packages() -> dict[str, str | None]:
    # Folder names are enough. importlib.metadata parses every METADATA file, which takes seconds.
    found: dict[str, str | None] = {}
    for folder in reversed(sys.path):
        for info in Path(folder).glob("*-*.*-info"):
            name, version = info.stem.split("-")[:2]
            found[package_use(name)] = version
    return found


def _cublas() -> Path | None:
    """NVIDIA's wheels and toolkit put it where the dynamic linker does not look."""
    folders = [
        Path(sys.prefix, "lib"),
        *(f for p in sys.path for f in Path(p).glob("nvidia/cu*/lib")),
    ]
    folders += map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    folders += [Path("/usr/local/cuda/lib64"), Path("/usr/lib64"), *Path("/usr/lib").glob("*-gnu")]
    return next((path for f in folders for path in sorted(f.glob("libcublas.so.*"))[-1:]), None)


@functools.cache
def load_library(name: str) -> ctypes.CDLL | None:
    """A pinned environment's own copy, or else the one that the dynamic linker finds."""
    own = (_cublas() if name == "cublas" else None) or Path(sys.prefix, "lib", SONAMES[name])
    try:
        return ctypes.CDLL(str(own) if own.exists() else SONAMES[name])
    except OSError:
        return None


@functools.cache
def library_version(name: str) -> str | None:
    if name == "python":
        return platform.python_version()
    if name == "blas":
        return _blas()
    if name == "cublas":  # too large to load or hash at every probe
        file = _cublas()
        return f"{file.resolve().name}, {file.stat().st_size} bytes" if file else None
    if load_library(name) is None:
        return None
    # The soname says little, and a library can be rebuilt in place: name its content too.
    mapped = Path("/proc/self/maps").read_text()
    paths = re.findall(rf"/.*/{re.escape(SONAMES[name].partition('.')[0])}\.so\S*", mapped)
    path = Path(paths[0])
    return f"{path.name} sha256:{(path_digest(path) or '')[:12]}"


def _blas() -> str:
    import numpy
    import threadpoolctl

    for pool in threadpoolctl.threadpool_info():
        if pool["user_api"] == "blas":
            kernel = f" {pool['architecture']}" if pool.get("architecture") else ""
            return f"{pool['internal_api']} {pool['version']}{kernel}"
    return f"numpy {numpy.__version__}"
