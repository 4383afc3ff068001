"""Finds the packages and libraries that this Python sees, and their versions."""

import collections
import ctypes
import functools
import importlib
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.model.facts import Software, package_use
from provenbench.model.job import HOST_IS_UNPINNED
from provenbench.model.stacks import FROM_LOCK, libraries_in_file
from provenbench.worker.discovery import adapters
from provenbench.worker.discovery.identification import identified, is_locked, packaged_version

# This is imported by name, like the workloads, since they import the worker and never the reverse.
_EXTERNAL = importlib.import_module("provenbench.workloads")
SONAMES: dict[str, str] = _EXTERNAL.SONAMES


def versions() -> Software:
    names = ("python", "blas", "vulkan", *SONAMES, *_EXTERNAL.PROGRAMS)
    return packages() | {f"library:{name}": library_version(name) for name in names}


@functools.cache
def packages() -> Software:
    # Folder names are enough. importlib.metadata parses every METADATA file, which takes seconds.
    installed: Software = {}
    for folder in reversed(sys.path):
        in_folder = collections.defaultdict(set)  # an upgrade may leave the old version's folder
        for info in Path(folder).glob("*-*.*-info"):
            name, version = info.stem.split("-")[:2]
            in_folder[package_use(name)].add(version)
        installed |= {use: " or ".join(sorted(numbers)) for use, numbers in in_folder.items()}
    return installed


def _may_use_system() -> bool:
    """Tell whether the system's libraries belong to the target. Under `prefix` they do not."""
    return HOST_IS_UNPINNED not in os.environ


def cuda_library(name: str) -> Path | None:
    """Find a CUDA library. NVIDIA's wheels and toolkit are outside the dynamic linker's path."""
    folders = [Path(sys.prefix, "lib")]
    folders += [folder for path in sys.path for folder in Path(path).glob("nvidia/cu*/lib")]
    if _may_use_system():
        folders += map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
        folders += [Path("/usr/local/cuda/lib64"), Path("/usr/lib64")]
        folders += Path("/usr/lib").glob("*-gnu")
    return next((path for f in folders for path in sorted(f.glob(f"lib{name}.so.*"))[-1:]), None)


@functools.cache
def load_library(name: str) -> ctypes.CDLL | None:
    """Load the environment's copy of a library, or else the copy that the dynamic linker finds."""
    if name == "blas":
        # The symbols of numpy's BLAS can be found through its extension module.
        return ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
    in_cuda = cuda_library(name) if name in _EXTERNAL.FROM_CUDA else None
    path = in_cuda or Path(sys.prefix, "lib", SONAMES[name])
    if not (path.exists() or _may_use_system()):
        return None
    try:
        # NVRTC loads this part by name, and a wheel's would find the system's copy, or none.
        for part in path.parent.glob("libnvrtc-builtins.so.*") if name == "nvrtc" else ():
            ctypes.CDLL(str(part))
        return ctypes.CDLL(str(path) if path.exists() else SONAMES[name])
    except OSError:
        return None


@functools.cache
def library_version(name: str) -> str | None:
    if name == "python":
        return platform.python_version()
    if name == "blas":
        return _blas_version()
    if name in _EXTERNAL.FROM_CUDA:  # too large to load or hash at every probe
        file = cuda_library(name)
        return _cuda_version(name, file.resolve()) if file else None
    if name == "vulkan":
        return "; ".join(map(adapters.describe, adapters.listed())) or None
    if name in _EXTERNAL.PROGRAMS:
        return _program_version(name)
    if (library := load_library(name)) is None:
        return None
    # The soname says little, and a library can be rebuilt in place, so its hash is included.
    path = file_of(library)
    version = _own_answer(library) or "".join(identified(path).values())
    return _described(name, version, path_digest(path) or "")


def _described(name: str, version: str, of_file: str) -> str:
    """Return a use's version, such as `cuBLAS 13.1.0 (file 0123abcd4567)`."""
    (named,) = libraries_in_file(SONAMES[name])
    words = named.name, version.replace(FROM_LOCK, ""), f"(file {of_file[:12]})"
    return " ".join(filter(None, words))


def _own_answer(library: ctypes.CDLL | None) -> str:
    """Ask a library for its version, if it has a way to tell. None of these needs a device."""
    numbers = [ctypes.c_int() for _ in range(3)]
    if library and hasattr(library, "dnnl_version"):
        library.dnnl_version.restype = ctypes.POINTER(ctypes.c_int)
        return ".".join(map(str, library.dnnl_version()[:3]))
    if library and hasattr(library, "cublasGetProperty"):
        for part, number in enumerate(numbers):
            library.cublasGetProperty(part, ctypes.byref(number))
    elif library and hasattr(library, "nvrtcVersion"):
        numbers.pop()
        library.nvrtcVersion(*map(ctypes.byref, numbers))
    return ".".join(str(number.value) for number in numbers) if numbers[0].value else ""


def _cuda_version(name: str, path: Path) -> str:
    """Identify a CUDA library and those beside it that hold its kernels, such as libcublasLt.

    Their times stand for their content. A lock covers its files, however often it is installed.
    """
    version = "".join(identified(path).values()).replace(FROM_LOCK, "")
    files = sorted({f.resolve() for f in path.parent.glob(f"lib{name}*.so.*") if f.is_file()})
    stats = [(f.name, f.stat().st_size, is_locked(f) or f.stat().st_mtime_ns) for f in files]
    return _described(name, version or _own_answer(load_library(name)), digest(stats))


def file_of(library: ctypes.CDLL) -> Path:
    """Return the file from which a library was loaded."""
    link_map, request = ctypes.POINTER(ctypes.c_char_p)(), 2  # RTLD_DI_LINKMAP; word 1 is the name
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), request, ctypes.byref(link_map))
    return Path(os.fsdecode(link_map[1] or b"")).resolve()


@functools.cache
def kind_of(library: Path) -> str:
    """Identify a library by its symbols without loading it: two builds must not share a process."""
    content = library.read_bytes()
    symbols: dict[str, bytes] = _EXTERNAL.SYMBOLS
    for kind, symbol in symbols.items():
        if content.startswith(b"\x7fELF") and re.search(symbol, content):
            return kind
    raise ValueError(f"`library`: {library.name} is no build of {_EXTERNAL.REPLACEABLE}")


def _program_version(name: str) -> str | None:
    """Hash a program together with its private library, which may hold nearly all of its code."""
    if not (program := shutil.which(name)):
        return None
    path, family = Path(program).resolve(), name.partition("-")[0]
    folders = [*path.parent.parent.glob("lib*"), *path.parent.parent.glob("lib/*-gnu")]
    files = [path, *(folder / family / f"lib{family}.so" for folder in sorted(folders))]
    of_files = digest(list(filter(None, map(path_digest, files))))[:12]
    return " ".join(filter(None, (family, packaged_version(path, family), f"(file {of_files})")))


def _blas_version() -> str:
    import numpy
    import threadpoolctl

    for pool in threadpoolctl.threadpool_info():
        if pool["user_api"] == "blas":
            kernel = f" {pool['architecture']}" if pool.get("architecture") else ""
            return f"{pool['internal_api']} {pool['version']}{kernel}"
    return f"numpy {numpy.__version__}"
