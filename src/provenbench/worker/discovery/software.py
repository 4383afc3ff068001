"""The versions of the packages and libraries that this Python sees."""

import collections
import ctypes
import functools
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.model.uses import package_use
from provenbench.worker.discovery import adapters

# Libraries that shipped workloads load through ctypes.
SONAMES = {"clblast": "libclblast.so.1", "cublas": "libcublas.so", "clblas": "libclBLAS.so.2"}
SONAMES |= {"onednn": "libdnnl.so.3", "nvrtc": "libnvrtc.so"}
_NVIDIAS = ("cublas", "nvrtc")
_PROGRAMS = ("darktable-cli",)
_SYMBOLS = {"clblast": rb"\0CLBlast[A-Z]", "clblas": rb"\0clblas[A-Z]", "blas": rb"cblas_[sdcz]"}


def versions() -> dict[str, str | None]:
    names = ("python", "blas", "vulkan", *SONAMES, *_PROGRAMS)
    return packages() | {f"library:{name}": library_version(name) for name in names}


@functools.cache
def packages() -> dict[str, str | None]:
    # Folder names are enough. importlib.metadata parses every METADATA file, which takes seconds.
    found: dict[str, str | None] = {}
    for folder in reversed(sys.path):
        here = collections.defaultdict(set)  # an upgrade may leave the old version's folder
        for info in Path(folder).glob("*-*.*-info"):
            name, version = info.stem.split("-")[:2]
            here[package_use(name)].add(version)
        found |= {use: " or ".join(sorted(numbers)) for use, numbers in here.items()}
    return found


def _nvidias(name: str) -> Path | None:
    """NVIDIA's wheels and toolkit put it where the dynamic linker does not look."""
    folders = [
        Path(sys.prefix, "lib"),
        *(f for p in sys.path for f in Path(p).glob("nvidia/cu*/lib")),
    ]
    folders += map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    folders += [Path("/usr/local/cuda/lib64"), Path("/usr/lib64"), *Path("/usr/lib").glob("*-gnu")]
    return next((path for f in folders for path in sorted(f.glob(f"lib{name}.so.*"))[-1:]), None)


@functools.cache
def load_library(name: str) -> ctypes.CDLL | None:
    """A pinned environment's own copy, or else the one that the dynamic linker finds."""
    if name == "blas":
        return _numpys_blas()
    own = (_nvidias(name) if name in _NVIDIAS else None) or Path(sys.prefix, "lib", SONAMES[name])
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
    if name in _NVIDIAS:  # too large to load or hash at every probe
        file = _nvidias(name)
        return f"{file.resolve().name}, {file.stat().st_size} bytes" if file else None
    if name == "vulkan":
        return "; ".join(map(adapters.describe, adapters.listed())) or None
    if name in _PROGRAMS:
        return _program(name)
    if (library := load_library(name)) is None:
        return None
    # The soname says little, and a library can be rebuilt in place: name its content too.
    path = file_of(library)
    return f"{path.name} sha256:{(path_digest(path) or '')[:12]}"


def file_of(library: ctypes.CDLL) -> Path:
    link_map, request = ctypes.POINTER(ctypes.c_char_p)(), 2  # its second word is the name
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), request, ctypes.byref(link_map))
    return Path(os.fsdecode(link_map[1] or b"")).resolve()


@functools.cache
def kind_of(library: Path) -> str:
    """By its symbols, without loading it: two builds of one library must not share a process."""
    content = library.read_bytes()
    for kind, symbol in _SYMBOLS.items():
        if content.startswith(b"\x7fELF") and re.search(symbol, content):
            return kind
    raise ValueError(f"`library`: {library.name} is no build of CLBlast, clBLAS or a CBLAS")


def _program(name: str) -> str | None:
    """With its own library, where nearly all of it is."""
    if not (found := shutil.which(name)):
        return None
    path, family = Path(found).resolve(), name.partition("-")[0]
    folders = [*path.parent.parent.glob("lib*"), *path.parent.parent.glob("lib/*-gnu")]
    files = [path, *(folder / family / f"lib{family}.so" for folder in sorted(folders))]
    return f"sha256:{digest([found for file in files if (found := path_digest(file))])[:12]}"


def _numpys_blas() -> ctypes.CDLL:
    """A symbol is also looked for in what a library links to."""
    import numpy

    return ctypes.CDLL(sys.modules[f"{numpy.__name__}._core._multiarray_umath"].__file__)


def _blas() -> str:
    import numpy
    import threadpoolctl

    for pool in threadpoolctl.threadpool_info():
        if pool["user_api"] == "blas":
            kernel = f" {pool['architecture']}" if pool.get("architecture") else ""
            return f"{pool['internal_api']} {pool['version']}{kernel}"
    return f"numpy {numpy.__version__}"
