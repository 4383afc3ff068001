"""Finds the installed software that a confined worker may read. The user's data is left out."""

import contextlib
import functools
import importlib.machinery
import json
import os
import site
import sys
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from provenbench.files.shipped import PACKAGE

_SYSTEM = (
    *("bin", "sbin", "lib", "lib32", "lib64", "libx32", "sys", "nix/store", "gnu/store"),
    *("usr/bin", "usr/sbin", "usr/lib*", "usr/include", "usr/share", "usr/*-linux-*"),
    *("usr/local/cuda*", "usr/local/nvidia", "run/opengl-driver", "home/linuxbrew/.linuxbrew"),
    *("opt/amdgpu*", "opt/intel", "opt/nvidia", "opt/rocm*"),
)
# The rest of /etc is left out: it can hold passwords and private keys, which root could read.
_SYSTEM_SETTINGS = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "host.conf"),
    *("protocols", "services", "localtime", "timezone", "locale.alias", "mime.types", "magic"),
    *("os-release", "debian_version", "OpenCL", "vulkan", "glvnd", "drirc", "fonts", "openmpi*"),
    *("python3*", "java*", "perl", "R", "ImageMagick*", "ssl/openssl.cnf", "crypto-policies"),
)
# The parts of an installation such as /usr/local or a virtual environment, which may also be a
# project's folder. `versions` and the names after it are pyenv's.
_INSTALLATION = (
    *("bin", "lib", "lib64", "libexec", "include", "share", "*-linux-*", "pyvenv.cfg"),
    *("compiler_compat", "nvvm", "targets", "etc/OpenCL", "etc/openmpi*"),
    *("versions", "version", "plugins", "pyenv.d"),
)
_PROGRAM_FOLDERS = ("bin", "sbin", "shims")

PATH_VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CC", "CXX", "FC", "CUDACXX", "CUDAHOSTCXX"),
    *("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "HIP_PATH", "JAVA_HOME", "GOROOT", "RUSTUP_HOME"),
    *("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"),
    *("TRITON_PTXAS_PATH", "WGPU_LIB_PATH", "LOCPATH"),
)
"""The variables that say where compilers, libraries and drivers are."""


def system() -> list[Path]:
    """List the operating system's programs, libraries and settings, and this package."""
    return [
        *_matches(Path("/"), _SYSTEM),
        *_matches(Path("/etc"), _SYSTEM_SETTINGS),
        *_installation(Path("/usr/local")),
        PACKAGE,
    ]


def on_host(variables: Mapping[str, str]) -> list[Path]:
    """List the system, this Python, and the software that a shell's variables point to."""
    named = [text for name in PATH_VARIABLES for text in variables.get(name, "").split(":")]
    vendors = Path(variables.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    for file in (*vendors.glob("*.icd"), *Path("/etc/ld.so.conf.d").glob("*.conf")):
        with contextlib.suppress(OSError, ValueError):
            named += file.read_text().split()
    paths = [*system(), *_python()]
    for path in dict.fromkeys(Path(text) for text in named if text.startswith("/")):
        paths += _with_installation(path)
    for folder in filter(os.path.isabs, variables.get("PYTHONPATH", "").split(":")):
        paths += _importable(Path(folder))
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]  # noqa: PTH110


def home_software_variables() -> dict[str, str]:
    """Return variables that locate software in the user's home, since the worker's HOME differs."""
    folders = {
        "PYTHONUSERBASE": Path(site.getuserbase()),
        "PYENV_ROOT": Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv"),
        "RUSTUP_HOME": Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup"),
    }
    return {name: str(folder) for name, folder in folders.items() if os.path.isdir(folder)}  # noqa: PTH112


def _matches(folder: Path, patterns: Iterable[str]) -> list[Path]:
    with contextlib.suppress(OSError):
        return [path for pattern in patterns for path in folder.glob(pattern)]
    return []


def _installation(prefix: Path) -> list[Path]:
    parts = _matches(prefix, _INSTALLATION)
    if prefix in (Path.home(), Path.home() / ".local"):  # programs keep the user's data in `share`
        return [part for part in parts if part.name != "share"]
    return parts


def _with_installation(path: Path, *, follow: bool = True) -> Iterator[Path]:
    """Yield a program, a library or a folder of them, and the installation that it belongs to."""
    real = Path(os.path.realpath(path))
    if not os.path.exists(real) or Path.home().resolve().is_relative_to(real):  # noqa: PTH110
        return
    if real == Path.cwd():  # the working directory may be on the PATH, but holds the user's data
        return
    yield path
    folder = real if real.is_dir() else real.parent
    if folder.name in (*_PROGRAM_FOLDERS, "lib", "lib64") and folder.parent != Path("/usr"):
        yield from _installation(folder.parent)
    if follow and real.is_dir() and real.name in _PROGRAM_FOLDERS and real.parent != Path("/usr"):
        for link in filter(Path.is_symlink, _matches(real, ["*"])):
            if (program := Path(os.path.realpath(link))).parent != real:
                yield from _with_installation(program, follow=False)


@functools.cache
def _python() -> list[Path]:
    """List this interpreter and its packages, with those that are installed as editable."""
    paths = [Path(sys.executable)]
    for prefix in {sys.prefix, sys.base_prefix} - {"/usr"}:
        paths += _installation(Path(prefix))
    added = (entry for entry in sys.path if entry.startswith("/") and entry.endswith("-packages"))
    for folder in map(Path, {*site.getsitepackages(), site.getusersitepackages(), *added}):
        paths.append(folder)
        for file in _matches(folder, ["*.pth"]):
            for line in file.read_text(errors="replace").splitlines():
                if line and not line.startswith(("#", "import")):
                    paths += _importable(folder / line)
        for file in _matches(folder, ["*.dist-info/direct_url.json"]):
            with contextlib.suppress(OSError, ValueError, KeyError):
                origin = json.loads(file.read_bytes())
                if origin["dir_info"]["editable"]:
                    project = Path(urllib.parse.unquote(origin["url"].removeprefix("file://")))
                    for name in (".", "src", "python"):
                        paths += _importable(project / name)
    return paths


def _importable(folder: Path) -> list[Path]:
    """List only what Python can import from a folder, since a project's folder holds more."""
    is_archive = folder.suffix in (".zip", ".egg")
    if is_archive or folder.name.endswith("-packages") or _matches(folder, ["*.dist-info"]):
        return [folder]
    modules = [f"*{suffix}" for suffix in importlib.machinery.all_suffixes()]
    packages = _matches(folder, ["*/__init__.py", "*/*/__init__.py"])
    return [*_matches(folder, [*modules, "*.egg-info"]), *(file.parent for file in packages)]
